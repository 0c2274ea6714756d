"""Asking `mmad_hf`, whose replies arrive after each batch."""

from collections import deque
from collections.abc import Iterator
from dataclasses import asdict

from more_itertools import iter_except

from mmad_tasks.core.request import Request, Response, Size
from mmad_tasks.core.responses import storable
from mmad_tasks.evaluation.asker import Arrived, Asker, Queue
from mmad_tasks.evaluation.picture_cache import PictureCache
from mmad_tasks.models.local.model import MMADHF, Asked
from mmad_tasks.models.messages import host_messages
from mmad_tasks.models.seen_size import size_finder

_QUESTIONS_AN_IMAGE = 5


class LocalAsker(Asker):
    def __init__(self, lm: MMADHF) -> None:
        self.lm, self.width = lm, lm.batch_size * _QUESTIONS_AN_IMAGE
        self._seen_size = size_finder(lm.processor)

    def seen_size(self, size: Size) -> Size | None:
        return self._seen_size(size) or size

    def ask(self, queue: Queue, pictures: PictureCache, arrived: Arrived) -> None:
        under_way: deque[Request] = deque()

        def taken() -> Iterator[Asked]:
            for group in iter_except(queue.popleft, IndexError):
                under_way.extend(group)
                yield from ((host_messages(x, pictures), x.generation) for x in group)

        while queue:
            for results in self.lm.replies(taken()):
                responses = {}
                for result in results:
                    request, counts = under_way.popleft(), result.token_counts
                    cut_off = counts.output_tokens >= request.limit
                    reply = storable(result.text)
                    responses[request] = Response(reply=reply, cut_off=cut_off, **asdict(counts))
                arrived(responses)
