"""The images that a model saw, read again for the page. Nothing is downloaded."""

import io
import math
import os
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from PIL import Image

from mmad_tasks.core.digest import digest
from mmad_tasks.core.request import Picture, Size
from mmad_tasks.core.settings import read_settings
from mmad_tasks.core.template import Context
from mmad_tasks.core.terminal import printable
from mmad_tasks.dataset import images
from mmad_tasks.dataset.expert import ExpertMaps
from mmad_tasks.dataset.roots import root_for
from mmad_tasks.errors import MMADError
from mmad_tasks.kinds import kind_of
from mmad_tasks.runs.run import RunInfo


class PictureFile(NamedTuple):
    """A picture, and the folders that it is made from."""

    picture: Picture
    data: Path | None
    maps: Path | None

    @property
    def id(self) -> str:
        return digest(self)


class Pictures:
    def __init__(self) -> None:
        self.found: dict[str, PictureFile] = {}  # By id. No other file is ever read.
        self.missing: dict[str, str] = {}  # The reasons name local paths: not for the page.
        self._settings = read_settings()
        self._root, self._folders = cache(root_for), cache(self._find_folders)
        self.size = cache(self._size)

    def files(self, info: RunInfo, record: Any) -> list[PictureFile]:
        """The pictures of a record's prompt, the query first."""
        protocol, query = info.protocol, Picture(record.image, dataset=info.protocol.dataset)
        data, maps = self._folders(*map(info.settings.get, ("MMAD_DATA", "MMAD_EXPERT_MAPS")))
        shown = [query, *(query._replace(key=key) for key in _references_shown(info, record))]
        shown += [query._replace(marks=protocol.expert)] if protocol.expert else []
        files = [PictureFile(x, data, maps if x.marks else None) for x in shown]
        return [] if protocol.blind else files

    def image(self, file: PictureFile, max_pixels: int = images.MAX_IMAGE_PIXELS) -> Image.Image:
        key, marks = file.picture.key, file.picture.marks
        with images.opened(self._root(file.picture.dataset, file.data).read(key), key) as image:
            if marks:
                return ExpertMaps(file.maps).mark(image, key, marks)
            size = images.fitted(image.size, max_pixels)
            # A large JPEG decodes several times quicker at a smaller scale.
            image.draft(None, size)
            return images.as_rgb(image, size)

    def webp(self, file: PictureFile, max_pixels: int, max_bytes: float = math.inf) -> bytes:
        image = self.image(file, max_pixels)
        size = image.size
        while True:
            encoded = io.BytesIO()
            image.resize(size).save(encoded, "WEBP", quality=75, method=2)
            if encoded.tell() <= max_bytes or size == (1, 1):
                return encoded.getvalue()
            pixels = math.prod(size) * min(0.8, max_bytes / encoded.tell())
            size = images.fitted(size, int(pixels))

    def notice(self) -> str:
        """For the terminal: why the first missing picture is missing, if one is."""
        reasons = list(self.missing.values())
        lines = f"The page lacks images. {reasons[0]}".split("\n") if reasons else []
        return "\n".join(map(printable, lines))

    def _find_folders(self, data: str | None, maps: str | None) -> tuple[Path | None, Path | None]:
        # Any copy of the dataset will do, but other maps would show what the model did not see.
        return (
            self._settings.data or (Path(data) if data else None),
            Path(maps) if maps and os.path.isdir(maps) else self._settings.expert_maps,
        )

    def _size(self, file: PictureFile) -> Size | None:
        """The original's size, or None if the picture cannot be had."""
        key = file.picture.key
        try:
            if file.picture.marks:
                ExpertMaps(file.maps).require([key])
            root = self._root(file.picture.dataset, file.data)
            with root.open(key) as stream, images.opened(stream, key) as image:
                self.found[file.id] = file
                return image.size
        except MMADError as error:
            self.missing[file.id] = str(error)
            return None


def _references_shown(info: RunInfo, record: Any) -> Sequence[str]:
    """A prompt of one's own may leave some out."""
    if info.protocol.prompt:
        with suppress(MMADError):  # It may compute with what the record does not hold.
            prompt = kind_of(info.protocol).prompt(record, info, Context(knowledge=" "))
            return [key for key in record.references if Picture(key) in prompt]
    return record.references
