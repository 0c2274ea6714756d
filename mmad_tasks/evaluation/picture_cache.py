"""Each picture decoded, shrunk and encoded once, ahead of need, in bounded memory."""

import hashlib
import math
import os
import threading
from collections.abc import Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache

from cachetools import LRUCache
from PIL import Image

from mmad_tasks.core.digest import digest
from mmad_tasks.core.request import Picture, Request
from mmad_tasks.core.settings import Settings
from mmad_tasks.dataset import images
from mmad_tasks.dataset.expert import ExpertMaps
from mmad_tasks.dataset.roots import root_for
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
    """The pictures of all the tasks in one evaluation. Safe from several threads."""

    def __init__(self, settings: Settings) -> None:
        self._root = cache(lambda dataset: root_for(dataset, settings.data))
        self._maps = cache(lambda: ExpertMaps(settings.expert_maps))
        self._ready: LRUCache[Picture, Future[Prepared]] = LRUCache(_MEMORY, lambda _: self._cost)
        self._cost = _MEMORY // _FEWEST_PICTURES
        self._expected: Sequence[Picture] = ()
        self._place: dict[Picture, int] = {}
        self._lock = threading.Lock()
        self._threads = ThreadPoolExecutor(_THREADS, "mmad-pictures")
        # Local models take pixels, so nothing is encoded ahead until a back end asks for a PNG.
        self._wants_png = False
        self.contents: dict[Picture, str] = {}  # A hash of the files that each was made from.
        # Kept because some back ends swallow what is raised while they fetch an image.
        self.error: MMADError | None = None

    def expect(self, requests: Iterable[Request]) -> None:
        """Say which requests come next, in order."""
        pictures = list(dict.fromkeys(x for request in requests for x in request.pictures))
        largest = max((math.prod(picture.size or ()) for picture in pictures), default=1)
        fitting = _MEMORY // (_BYTES_A_PIXEL * largest)
        with self._lock:
            self._cost = _MEMORY // max(_FEWEST_PICTURES, min(_MOST_PICTURES, fitting))
            self._expected = pictures
            self._place = {picture: n for n, picture in enumerate(pictures)}

    def get(self, picture: Picture) -> Prepared:
        with self._lock:
            future = self._start(picture)
            # Only a picture's first use moves the window, so one that recurs cannot drag it back.
            if (place := self._place.pop(picture, None)) is not None:
                for coming in self._expected[place + 1 : place + _MEMORY // self._cost // 4]:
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

    def shown(self, requests: Sequence[Request]) -> list[str]:
        """For each request, a digest of its images' content. Files not yet seen are read for it."""
        unseen = {x for request in requests for x in request.pictures if x not in self.contents}
        for _ in self._threads.map(lambda picture: len(self._read(picture)), unseen):
            pass
        return [digest([self.contents[x] for x in request.pictures]) for request in requests]

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        self._ready.clear()

    def _start(self, picture: Picture) -> Future[Prepared]:
        if picture not in self._ready:
            self._ready[picture] = self._threads.submit(self.prepare, picture)
        return self._ready[picture]

    def _read(self, picture: Picture) -> bytes:
        content = self._root(picture.dataset).read(picture.key)
        marks = self._maps().sha256([picture.key]) if picture.marks else ""
        self.contents[picture] = hashlib.sha256(content).hexdigest() + marks
        return content

    def prepare(self, picture: Picture) -> Prepared:
        """On the calling thread, and without keeping it."""
        content = self._read(picture)
        with images.opened(content, picture.key) as original:
            size = picture.size or original.size
            if picture.marks:
                prepared = Prepared(self._maps().mark(original, picture.key, picture.marks))
            else:
                as_it_is = original.size == size and images.is_plain_png(original)
                prepared = Prepared(images.as_rgb(original, size), content if as_it_is else None)
        if self._wants_png:
            self.png(prepared)
        return prepared
