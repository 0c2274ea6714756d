"""Asking with several processes, or ranks, each of which holds the model.

In a round, each rank asks some whole images and then learns the other ranks' responses. So every
rank takes the same decisions, and only the first needs the output folder.
"""

import atexit
from collections import deque
from collections.abc import Callable
from datetime import timedelta
from functools import cache
from time import monotonic
from typing import Any, TypeVar

import torch.distributed as dist

from mmad_tasks.core.request import Generation, Request, Size
from mmad_tasks.errors import MMADError
from mmad_tasks.evaluation.asker import Arrived, Asker, Queue, Responses
from mmad_tasks.evaluation.picture_cache import PictureCache
from mmad_tasks.evaluation.processes import holding_signals
from mmad_tasks.models.rounds import RoundSize

T = TypeVar("T")


class AcrossRanks(Asker):
    def __init__(self, asker: Asker) -> None:
        self._asker, self._rounds = asker, RoundSize(asker.width)
        self.width = asker.width * dist.get_world_size()
        self.interleaves, self.asks_again = asker.interleaves, asker.asks_again
        self.takes_system = asker.takes_system

    def check(self, images: int) -> None:
        self._asker.check(images)

    def in_effect(self, generation: Generation) -> Generation:
        return self._asker.in_effect(generation)

    def seen_size(self, size: Size) -> Size | None:
        return self._asker.seen_size(size)

    def on_first_rank(self, work: Callable[[], T]) -> T:
        result: Any = work() if dist.get_rank() == 0 else None
        return _from_all_ranks(result)[0]

    def ask(self, queue: Queue, pictures: PictureCache, arrived: Arrived) -> None:
        while queue:
            with holding_signals():
                self._round(self._deal(queue)[dist.get_rank()], pictures, arrived)
                _from_all_ranks(None)  # A launcher would kill the first rank while it saves.

    def _round(self, share: Queue, pictures: PictureCache, arrived: Arrived) -> None:
        own: Responses = {}
        error, start = None, monotonic()
        pictures.expect(request for group in share for request in group)
        try:
            self._asker.ask(share, pictures, own.update)
        except Exception as raised:  # The others must hear of it, or they would wait for ever.
            error = raised
        # With the hashes of its images, the first rank need not read them too.
        seen = {x: pictures.contents[x] for y in own for x in y.pictures if x in pictures.contents}
        reports = _from_all_ranks((own, seen, monotonic() - start, error and repr(error)))
        responses: Responses = {}
        for theirs, seen, _, _ in reports:
            responses |= theirs
            pictures.contents.update(seen)
        arrived(responses)
        if error:
            raise error
        for rank, (*_, message) in enumerate(reports):
            if message:
                raise MMADError(f"The process of rank {rank} failed: {message}")
        answered = sum(not response.failure for response in responses.values()) // len(reports)
        self._rounds.note(answered, max(seconds for _, _, seconds, _ in reports))

    def _deal(self, queue: Queue) -> list[Queue]:
        """The last round is shared out evenly."""
        shares: list[Queue] = [deque() for _ in range(dist.get_world_size())]
        left = sum(map(len, queue))
        for rank, share in enumerate(shares):
            fair = left / (len(shares) - rank)
            wanted, dealt = min(fair, self._rounds.size) if self.asks_again else fair, 0
            while queue and dealt < wanted:
                share.append(queue.popleft())
                dealt += len(share[-1])
            left -= dealt
        return shares


def across_ranks(asker: Asker) -> Asker:
    return AcrossRanks(asker) if dist.is_initialized() else asker


def padded(requests: list[Request]) -> list[Request]:
    """As many requests as any rank has, for ranks that compute together."""
    return requests + max(_from_all_ranks(requests), key=len)[len(requests) :]


def _from_all_ranks(value: T) -> list[T]:
    if not dist.is_initialized():
        return [value]
    values = [value] * dist.get_world_size()
    dist.all_gather_object(values, value, _patient_group())
    return values


@cache
def _patient_group() -> Any:
    """By default NCCL waits ten minutes, which one batch of long replies can take."""
    atexit.register(_leave)
    return dist.new_group(timeout=timedelta(hours=12))


def _leave() -> None:
    """Left to the interpreter's exit, a group's threads can abort the process."""
    if dist.is_initialized():
        dist.destroy_process_group()
