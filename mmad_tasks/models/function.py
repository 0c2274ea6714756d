"""Asking a Python function, which takes a request and returns the reply's text."""

import copy
import traceback
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, replace
from time import monotonic
from typing import Any

from PIL import Image

from mmad_tasks.core.image_keys import category_of, source_of
from mmad_tasks.core.request import Generation, Request, Response, Size
from mmad_tasks.core.responses import failure, storable
from mmad_tasks.errors import log
from mmad_tasks.evaluation.asker import Arrived, Asker, Queue
from mmad_tasks.evaluation.picture_cache import PictureCache
from mmad_tasks.models.messages import chat_form
from mmad_tasks.questions.wording import PrintedOptions


@dataclass(frozen=True, kw_only=True)
class FunctionRequest:
    """What a function is given. It may change the images, which are its own copies."""

    messages: list[dict[str, Any]]  # The whole prompt, in transformers' chat form.
    query: Image.Image | None
    references: list[Image.Image]
    question: str | None  # This and the next two are empty for boxes.
    options: dict[str, str]
    subtask: str | None
    source: str
    category: str
    key: str
    generation: Generation


class FunctionAsker(Asker):
    def __init__(self, function: Callable[[FunctionRequest], str], workers: int) -> None:
        self._function, self.width = function, workers
        self.first_error: Exception | None = None
        self.has_answered = False

    def seen_size(self, size: Size) -> Size:
        return size  # A function's pixels are those of the image that it was handed.

    def ask(self, queue: Queue, pictures: PictureCache, arrived: Arrived) -> None:
        if self.width == 1:  # On the caller's thread, where its autocast or debugger is.
            while queue:
                request = _take(queue)
                arrived({request: self._answer(request, pictures)})
            return
        running: dict[Future[Response], Request] = {}
        threads = ThreadPoolExecutor(self.width, "mmad-function")
        try:
            while queue or running:
                while queue and len(running) < self.width:
                    request = _take(queue)
                    running[threads.submit(self._answer, request, pictures)] = request
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    arrived({running.pop(future): future.result()})
        finally:
            threads.shutdown(wait=False)

    def _answer(self, request: Request, pictures: PictureCache) -> Response:
        given, start = _as_given(request, pictures), monotonic()
        try:
            if not isinstance(reply := self._function(given), str):
                raise TypeError(f"The function must return text, not {type(reply).__name__}.")
            response, self.has_answered = Response(reply=storable(reply)), True
        except Exception as error:
            if not self.first_error:
                self.first_error = error
                log.warning("A request failed. %s", failure(traceback.format_exc()).reply.rstrip())
            response = failure(f"{type(error).__name__}: {error}")
        return replace(response, seconds=monotonic() - start)


def _take(queue: Queue) -> Request:
    first, *rest = queue.popleft()
    if rest:
        queue.appendleft(rest)
    return first


def _as_given(request: Request, pictures: PictureCache) -> FunctionRequest:
    images = {picture: pictures.get(picture).image.copy() for picture in request.pictures}
    plain = {picture.key: image for picture, image in images.items() if not picture.marks}
    item = request.item
    return FunctionRequest(
        messages=chat_form(request.prompt, request.system, lambda x: {"image": images[x]}),
        query=plain.get(item.image),
        references=[plain[key] for key in item.references if key in plain],
        question=getattr(item, "text", None),
        options=PrintedOptions(getattr(item, "options", {})),
        subtask=getattr(item, "subtask", None),
        source=source_of(item.image),
        category=category_of(item.image),
        key=item.image,
        generation=copy.deepcopy(request.generation),
    )
