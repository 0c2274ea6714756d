"""What is asked of a model, and what comes back."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from mmad_tasks.core.digest import digest
from mmad_tasks.core.protocol import ExpertStyle
from mmad_tasks.core.reply_text import has_reasoning

Size = tuple[int, int]  # Width, height.
Generation = dict[str, Any]  # lmms-eval's generation settings, such as max_new_tokens.
# Not in the tasks' template, so that whatever a task's file sets is known to be the user's.
DEFAULT_GENERATION: Generation = {
    "max_new_tokens": 2048,
    "reasoning_limit": 32768,  # For a reply that reasons, unless the user sets max_new_tokens.
    "temperature": 0,
    "do_sample": False,
    "until": [],  # The host's default would cut a reply at its first blank line.
}
API_LIMITS = ("max_tokens", "max_completion_tokens")  # What servers call max_new_tokens.
NO_TEMPERATURE = {"temperature": None, "do_sample": True}  # The server samples as it sees fit.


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
    followed: bool = field(default=False, compare=False)  # By requests made from its reply.
    # Replaces `limit` once a reply is seen to be reasoning. It is taken out of `generation`.
    reasoning_limit: int = 0
    apart: object = field(default=None, compare=False)  # From others with the same prompt.
    # What is asked. The token limits stand apart, since a reply may hold under others.
    key: str = field(init=False)
    limit: int = field(init=False)

    def __post_init__(self) -> None:
        generation = dict(self.generation)
        longer = generation.pop("reasoning_limit", self.reasoning_limit)
        object.__setattr__(self, "generation", generation)
        object.__setattr__(self, "reasoning_limit", max(longer, generation["max_new_tokens"]))
        asked = [self.item.image, self.prompt, self.generation | {"max_new_tokens": None}]
        object.__setattr__(self, "key", digest([*asked, *filter(None, [self.system, self.apart])]))
        object.__setattr__(self, "limit", self.generation["max_new_tokens"])

    def limit_for(self, response: "Response") -> int:
        return self.reasoning_limit if response.has_longer_limit(self.limit) else self.limit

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
    reasoning: str = ""  # If the server gave it apart from the reply.
    sampled: bool = False  # It was asked for without a temperature.
    input_tokens: int | None = None
    cached_tokens: int | None = None  # Of the input tokens, those read from the server's cache
    cache_write_tokens: int | None = None  # and those written to it.
    output_tokens: int | None = None
    reasoning_tokens: int | None = None
    sent_bytes: int | None = None
    seconds: float | None = None

    @property
    def reasons(self) -> bool:
        return bool(self.reasoning or self.reasoning_tokens) or has_reasoning(self.reply)

    def has_longer_limit(self, short: int) -> bool:
        """Whether the limit for reasoning applied to it, and not this shorter one."""
        return self.reasons or (self.output_tokens or 0) > short


# The fields of a response that add up.
USAGE = (
    *("input_tokens", "cached_tokens", "cache_write_tokens", "output_tokens", "reasoning_tokens"),
    *("sent_bytes", "seconds"),
)


def canonical(generation: Generation) -> Generation:
    """With 0 for the temperature 0.0, so that both spellings ask the same."""
    return generation | {"temperature": 0} if generation.get("temperature") == 0 else generation


def is_sampled(generation: Generation) -> bool:
    return bool(generation.get("temperature") or generation.get("do_sample"))


def as_it_took_effect(generation: Generation, responses: list[Response]) -> Generation:
    """The settings as the responses show them, some of which may be an earlier attempt's."""
    effect = generation | (NO_TEMPERATURE if any(x.sampled for x in responses) else {})
    limit = generation["max_new_tokens"]
    if not any(x.has_longer_limit(limit) for x in responses):
        effect.pop("reasoning_limit", None)
    return effect
