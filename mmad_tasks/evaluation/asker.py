"""The interface of a way to ask a model. Its implementations are in `models/`."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable
from typing import TypeVar

from mmad_tasks.core.request import Generation, Request, Response, Size
from mmad_tasks.evaluation.picture_cache import PictureCache

Queue = deque[list[Request]]  # Each group holds requests that show the same images.
Responses = dict[Request, Response]
Arrived = Callable[[Responses], None]
T = TypeVar("T")


class Asker(ABC):
    interleaves = True  # Whether images can stand between texts.
    takes_system = True  # Whether a system message reaches the model as one.
    width = 1  # How many requests it works on at once.
    asks_again = True  # Whether `ask` can be called more than once.

    @abstractmethod
    def ask(self, queue: Queue, pictures: PictureCache, arrived: Arrived) -> None:
        """Take groups from the left as there is room, until the queue is empty and all is answered.

        Responses go to `arrived` as soon as they come, on the caller's thread. It may add to the
        queue or empty it. A failed request is a response too: raise only to end the run.
        """

    def check(self, images: int) -> None:  # noqa: B027
        """Raise an MMADError if requests with that many images cannot be asked."""

    def in_effect(self, generation: Generation) -> Generation:
        """The settings that the model got when these were asked for."""
        return generation

    def seen_size(self, size: Size) -> Size | None:
        """The size whose pixels the model counts for an image sent at this one, if it is known."""
        return None

    def on_first_rank(self, work: Callable[[], T]) -> T:
        """Where several processes ask, only the first does the work, and all get its result."""
        return work()
