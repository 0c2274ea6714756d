"""Asking `mmad_hf`, whose replies arrive after each batch."""

from collections import deque
from collections.abc import Iterator
from dataclasses import asdict
from functools import cache, partial
from typing import Any

from more_itertools import iter_except
from PIL import Image

from mmad_tasks.core.request import Request, Response, Size
from mmad_tasks.core.responses import storable
from mmad_tasks.evaluation.asker import Arrived, Asker, Queue
from mmad_tasks.evaluation.picture_cache import PictureCache
from mmad_tasks.models.local.model import MMADHF, Asked
from mmad_tasks.models.messages import host_messages

_QUESTIONS_AN_IMAGE = 5


class LocalAsker(Asker):
    def __init__(self, lm: MMADHF) -> None:
        self.lm, self.width = lm, lm.batch_size * _QUESTIONS_AN_IMAGE
        self._seen_size = cache(partial(_seen_size, lm.processor))

    def seen_size(self, size: Size) -> Size | None:
        return self._seen_size(size)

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


def _seen_size(processor: Any, size: Size) -> Size | None:
    """The whole processor is asked, since its tokenizer's settings can overrule the images'."""
    patch = getattr(processor.image_processor, "patch_size", None)
    if patch != 14 or getattr(processor.image_processor, "merge_size", None) != 2:
        return None
    inputs = processor(text=[processor.image_token], images=[Image.new("RGB", size)])
    if "image_grid_thw" not in inputs:
        return None
    _, rows, columns = map(int, inputs["image_grid_thw"][0])
    return columns * patch, rows * patch
