"""What is asked of a model, and what comes back."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from mmad_tasks.core.digest import digest
from mmad_tasks.core.protocol import ExpertStyle

Size = tuple[int, int]  # Width, height.
Generation = dict[str, Any]  # lmms-eval's generation settings, such as max_new_tokens.


@dataclass(frozen=True, kw_only=True)
class Item:
    """What one request is about. Each kind of task adds its own fields."""

    image: str  # The key of the query: its path in the dataset.
    references: tuple[str, ...] = ()

    @property
    def place(self) -> object:
        """What tells it from the other items of its task."""
        return self.image


class Picture(NamedTuple):
    """An image's place in a prompt. A plan fills in the last two fields."""

    key: str
    marks: ExpertStyle | None = None  # How a detector's suspicious areas are drawn on it.
    size: Size | None = None  # As it is sent.
    dataset: str = "mmad"


Prompt = tuple[str | Picture, ...]  # The parts of one user turn.


def joined(parts: Iterable[str | Picture]) -> Prompt:
    """Neighbouring texts as one, since servers and chat templates put separators between parts."""
    prompt: list[str | Picture] = []
    for part in parts:
        if isinstance(part, str) and prompt and isinstance(prompt[-1], str):
            prompt[-1] += part
        else:
            prompt.append(part)
    return tuple(prompt)


@dataclass(frozen=True)
class Request:
    """Requests that ask the same are equal, whichever task they come from."""

    task: str = field(compare=False)
    item: Item = field(compare=False)
    prompt: Prompt = field(compare=False)
    generation: Generation = field(compare=False)
    system: str = field(default="", compare=False)  # The system message, if there is one.
    # What is asked. The token limit stands apart, since a reply may hold under another.
    key: str = field(init=False)
    limit: int = field(init=False)

    def __post_init__(self) -> None:
        asked = [self.item.image, self.prompt, self.generation | {"max_new_tokens": None}]
        object.__setattr__(self, "key", digest([*asked, self.system] if self.system else asked))
        object.__setattr__(self, "limit", self.generation["max_new_tokens"])

    @property
    def pictures(self) -> list[Picture]:
        return [part for part in self.prompt if isinstance(part, Picture)]

    @property
    def text(self) -> str:
        return "".join(part for part in self.prompt if isinstance(part, str))


@dataclass(frozen=True, kw_only=True)
class Response:
    """A reply, with what the back end said about it."""

    reply: str = ""  # After a failure, the back end's message.
    cut_off: bool = False  # The reply reached the token limit.
    # "rejected" is a server's refusal of the request's content, which asking again cannot cure.
    failure: Literal["failed", "rejected"] | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    reasoning_tokens: int | None = None


def plain(generation: Generation) -> Generation:
    """With 0 for the temperature 0.0, which also lets OpenAI's client use its quick encoder."""
    return generation | {"temperature": 0} if generation.get("temperature") == 0 else generation


def is_sampled(generation: Generation) -> bool:
    return bool(generation.get("temperature") or generation.get("do_sample"))
