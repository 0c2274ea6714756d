"""A request's messages, with each image encoded once for all the requests that show it."""

import io
import os
import threading
from collections.abc import Collection
from typing import Any
from weakref import WeakValueDictionary

import orjson
import pybase64

from mmad_tasks.core.request import Picture, Prompt, Request
from mmad_tasks.errors import MMADError
from mmad_tasks.evaluation.picture_cache import PictureCache


class Encoded:
    """A picture's data URL, made by the first thread that needs it."""

    def __init__(self, picture: Picture, pictures: PictureCache, encoding: tuple[str, int]) -> None:
        self._picture, self._pictures, self._encoding = picture, pictures, encoding
        self._lock = threading.Lock()
        self._url: orjson.Fragment | None = None

    @property
    def url(self) -> orjson.Fragment:
        with self._lock:
            if self._url is None:
                start = f'"data:image/{self._encoding[0].lower()};base64,'.encode()
                self._url = orjson.Fragment(
                    b"".join([start, pybase64.b64encode(self._file()), b'"'])
                )
            return self._url

    def _file(self) -> bytes:
        prepared, (name, quality) = self._pictures.get(self._picture), self._encoding
        if name == "PNG":
            return self._pictures.png(prepared)
        prepared.image.save(file := io.BytesIO(), name, quality=quality)
        return file.getvalue()


class Images:
    """An encoded picture lives as long as a request that is waiting or under way holds it."""

    def __init__(self, pictures: PictureCache) -> None:
        self._pictures, self._encoding = pictures, _encoding()
        self._alive: WeakValueDictionary[Picture, Encoded] = WeakValueDictionary()

    def of(self, request: Request) -> dict[Picture, Encoded]:
        return {
            x: self._alive.setdefault(x, Encoded(x, self._pictures, self._encoding))
            for x in request.pictures
        }


def messages(
    system: str,
    prompt: Prompt,
    images: dict[Picture, Encoded],
    marked: Collection[int],
    mark: dict[str, Any],
) -> list[dict[str, Any]]:
    """The parts whose places are in `marked` get the fields of `mark`."""
    content = [
        {"type": "text", "text": part}
        if isinstance(part, str)
        else {"type": "image_url", "image_url": {"url": images[part].url}}
        | (mark if place in marked else {})
        for place, part in enumerate(prompt)
    ]
    first = [{"role": "system", "content": system}] if system else []
    return [*first, {"role": "user", "content": content}]


def _encoding() -> tuple[str, int]:
    """The host's own variables."""
    name = os.environ.get("LMMS_IMAGE_ENCODE_FORMAT", "PNG").upper().replace("JPG", "JPEG")
    quality = os.environ.get("LMMS_IMAGE_JPEG_QUALITY", "85")
    if name not in ("PNG", "JPEG", "WEBP") or not quality.isdecimal():
        raise MMADError(
            "Set LMMS_IMAGE_ENCODE_FORMAT to PNG, JPEG or WEBP, and LMMS_IMAGE_JPEG_QUALITY to a "
            "whole number, or leave them unset."
        )
    return name, int(quality)
