"""Each picture decoded, shrunk and encoded once, ahead of need, in bounded memory."""

import os
import threading
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

from cachetools import LRUCache
from PIL import Image

from mmad_tasks.boxes.formats import sent_size
from mmad_tasks.questions.wording import Picture
from mmad_tasks.dataset import images
from mmad_tasks.evaluation.plan import Plan
from mmad_tasks.errors import MMADError

_MEMORY = 800_000_000
_BYTES_A_PIXEL = 6  # Four decoded, and about two as PNG.
# Enough for back ends that reorder the requests of one call, such as Qwen's.
_MOST_PICTURES, _FEWEST_PICTURES = 128, 24
_THREADS = min(8, (os.cpu_count() or 1) + 1)  # The spare one works while another waits for the GIL.


@dataclass
class Prepared:
    image: Image.Image
    png: bytes | None = None


class PictureCache:
    """Safe from several threads."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        fitting = _MEMORY // (_BYTES_A_PIXEL * plan.settings.max_pixels)
        capacity = max(_FEWEST_PICTURES, min(_MOST_PICTURES, fitting))
        self._ready: LRUCache[Picture, Future[Prepared]] = LRUCache(capacity)
        self._ahead = capacity // 4
        self._expected: Sequence[Picture] = ()
        self._place: dict[Picture, int] = {}
        self._lock = threading.Lock()
        self._threads = ThreadPoolExecutor(_THREADS, "mmad-pictures")
        # Local models take pixels, so nothing is encoded ahead until a back end asks for a PNG.
        self._wants_png = False
        # Kept because some back ends swallow what is raised while they fetch an image.
        self.error: MMADError | None = None

    def expect(self, pictures: Sequence[Picture]) -> None:
        """Say which pictures come next, in order."""
        with self._lock:
            self._expected = pictures
            self._place = {picture: n for n, picture in enumerate(pictures)}

    def get(self, picture: Picture) -> Prepared:
        with self._lock:
            future = self._start(picture)
            # Only a picture's first use moves the window, so one that recurs cannot drag it back.
            if (place := self._place.pop(picture, None)) is not None:
                for coming in self._expected[place + 1 : place + self._ahead]:
                    self._start(coming)
        try:
            return future.result()
        except MMADError as error:
            self.error = error
            raise

    def png(self, prepared: Prepared) -> bytes:
        self._wants_png = True
        if prepared.png is None:
            prepared.png = images.encode_png(prepared.image)
        return prepared.png

    def clear(self) -> None:
        with self._lock:
            for future in self._ready.values():
                future.cancel()
            self._ready.clear()

    def _start(self, picture: Picture) -> Future[Prepared]:
        if picture not in self._ready:
            self._ready[picture] = self._threads.submit(self._prepare, picture)
        return self._ready[picture]

    def _prepare(self, picture: Picture) -> Prepared:
        plan, key = self._plan, picture.key
        content = plan.root.read(key)
        with images.opened(content, key) as original:
            if plan.protocol.asks == "boxes":
                size = sent_size(original.size, plan.settings.box_size)
            else:
                size = images.fitted(original.size, plan.settings.max_pixels)
            if plan.maps and plan.protocol.expert and picture.view == "marked":
                prepared = Prepared(plan.maps.mark(original, key, plan.protocol.expert))
            else:
                as_it_is = original.size == size and images.is_plain_png(original)
                prepared = Prepared(images.as_rgb(original, size), content if as_it_is else None)
        if self._wants_png:
            self.png(prepared)
        return prepared
