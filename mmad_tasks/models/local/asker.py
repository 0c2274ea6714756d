"""Asking `mmad_hf`, whose replies arrive after each batch."""

from dataclasses import replace
from typing import Any

from jinja2 import TemplateError

from mmad_tasks.core.request import Generation, Request, Size
from mmad_tasks.core.responses import storable
from mmad_tasks.evaluation.asker import Arrived, Asker, Queue
from mmad_tasks.evaluation.picture_cache import PictureCache
from mmad_tasks.models.local.model import MMADHF
from mmad_tasks.models.local.processing import Messages
from mmad_tasks.models.messages import chat_form, host_messages
from mmad_tasks.models.seen_size import size_finder

_QUESTIONS_AN_IMAGE = 5


class LocalAsker(Asker):
    def __init__(self, lm: MMADHF) -> None:
        self.lm, self.width = lm, lm.batch_size * _QUESTIONS_AN_IMAGE
        self._seen_size = size_finder(lm.processor)
        self.takes_system = _shows_system(lm.processor)

    def seen_size(self, size: Size) -> Size | None:
        return self._seen_size(size) or size

    def ask(self, queue: Queue, pictures: PictureCache, arrived: Arrived) -> None:
        def take_next() -> list[Request]:
            count = min(len(queue), self.lm.batch_size)
            return [request for _ in range(count) for request in queue.popleft()]

        def read(request: Request) -> tuple[Messages, Generation, int]:
            return host_messages(request, pictures), request.generation, request.reasoning_limit

        for responses in self.lm.responses(take_next, read):
            arrived({x: replace(y, reply=self._kept(x, y.reply)) for x, y in responses.items()})

    def _kept(self, request: Request, reply: str) -> str:
        """A reply that spells the image token would be taken for an image in the next prompt."""
        return storable(reply.replace(self.lm.answerer.mark, "") if request.followed else reply)


def _shows_system(processor: Any) -> bool:
    """Some chat templates refuse a system turn, drop it, or print its parts as a Python list."""
    try:
        text = processor.apply_chat_template(chat_form(("Hello.",), "Be brief.", lambda _: {}))
    except (TemplateError, TypeError):
        return False
    return "Be brief." in text and "'Be brief.'" not in text
