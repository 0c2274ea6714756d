"""The interface of a kind of task. `questions/kind.py` and `boxes/kind.py` implement it."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np

from mmad_tasks.core.identity import Identity
from mmad_tasks.core.image_keys import is_normal
from mmad_tasks.core.intervals import Tally
from mmad_tasks.core.protocol import Protocol
from mmad_tasks.core.request import Item, Prompt, Request, Response, Size
from mmad_tasks.core.settings import Settings
from mmad_tasks.core.template import Context


@dataclass(frozen=True, kw_only=True)
class Record(Item, Response):
    """An item with its response. Each kind adds what it read there, and the verdict."""

    @property
    def reading(self) -> Hashable:
        """What was read from the reply, such as a letter."""
        raise NotImplementedError

    @property
    def credit(self) -> float:
        """From 0 to 1."""
        raise NotImplementedError


@dataclass(frozen=True)
class Result:
    """What a run's records add up to."""

    metrics: dict[str, float]  # The headline first. An empty one is NaN.
    breakdowns: dict[str, dict[str, dict[str, float]]]  # Such as by_source, without empty cells.
    lines: list[str]  # The same for a terminal.


class Trial(ABC):
    """A way to try the model on generated images before the run."""

    can_ask: bool

    @abstractmethod
    def requests(self, identity: Identity) -> list[Request]:
        """The probe's six images, each asked as this run would ask."""

    @abstractmethod
    def ask(self, requests: Sequence[Request], needed: bool = False) -> list[Response]:
        """If the replies are `needed` and half of them fail, it raises an MMADError."""

    @abstractmethod
    def seen_size(self, size: Size) -> Size | None:
        """The size to which the model's processor brings an image, if that is known."""


I = TypeVar("I", bound=Item)  # noqa: E741
R = TypeVar("R", bound=Record)
SomeIdentity = TypeVar("SomeIdentity", bound=Identity)


class Kind(ABC, Generic[I, R]):
    name: str
    annotations: str  # The file that lists its items.
    entry_type: type[Any]  # An image's entry in that file.
    item_type: type[I]
    settings: tuple[str, ...]  # The fields of Settings that bear on it.
    readers: dict[str, int]

    headline: str
    decimals: int
    lower_is_better: tuple[str, ...]
    subtasks: tuple[str, ...] = ()
    units: str  # What is counted: "questions" or "images".
    official_units: int
    has_leaderboard = False
    is_a_score = True  # False if its result is a finding about the model.

    # Planning

    @abstractmethod
    def check(self, protocol: Protocol) -> None:
        """Raise a ValueError for a protocol that this kind cannot follow."""

    @abstractmethod
    def items(self, shown: Item, entry: Any, protocol: Protocol, settings: Settings) -> Iterable[I]:
        """The items of one image."""

    @abstractmethod
    def sent_size(self, original: Size, settings: Settings) -> Size: ...

    def check_items(self, items: Sequence[I]) -> None:
        """Raise an MMADError if the items, taken together, cannot be scored rightly."""

    def check_image(self, item: I, original: Size) -> None:
        """Raise an MMADError if the query's file does not suit the item."""

    def start(
        self, identity: SomeIdentity, items: Sequence[I], settings: Settings, trial: Trial
    ) -> SomeIdentity:
        """The identity, with what could be settled only once the model was known."""
        return identity

    @abstractmethod
    def prompt(self, item: I, identity: Identity, context: Context) -> Prompt: ...

    @abstractmethod
    def columns(self, item: I) -> dict[str, Any]:
        """What a row for training holds of the item, which is enough for its reward."""

    # Scoring

    @abstractmethod
    def truth(self, item: I) -> str: ...

    @abstractmethod
    def score(self, item: I, response: Response, identity: Identity) -> R:
        """Live runs and stored ones both come through here. `item` may be an earlier record."""

    @abstractmethod
    def result(self, records: Sequence[R]) -> Result: ...

    def traits(self, records: Sequence[R]) -> Iterable[dict[str, Any]]:
        """For each record, the columns that a DataFrame adds to its fields."""
        return ({"subtask": None, "normal": is_normal(record.image)} for record in records)

    # Statistics

    @abstractmethod
    def counted(self, records: Sequence[R]) -> dict[str, tuple[R, float]]:
        """Each unit and its credit, under a key that means the same in any other run."""

    @abstractmethod
    def tally(self, counted: Sequence[tuple[R, float]]) -> Tally: ...

    @abstractmethod
    def tally_scores(self, counts: np.ndarray) -> np.ndarray:
        """The headline, then each subtask's score, then each source's, along the last axis."""
