"""Small copies of a run's images, to be embedded. Nothing is downloaded."""

import base64
import io
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from markupsafe import Markup

from mmad_tasks.core.request import Size
from mmad_tasks.core.settings import read_settings
from mmad_tasks.dataset import images
from mmad_tasks.dataset.roots import Root, root_for
from mmad_tasks.errors import MMADError
from mmad_tasks.runs.run import RunInfo

_MAX_PIXELS = 480 * 480
_MAX_BYTES = 24_000
_THREADS = 4  # Each holds a decoded image of up to 9 million pixels.


@dataclass(frozen=True)
class Thumbnail:
    uri: Markup
    size: Size


@dataclass(frozen=True)
class Pictures:
    found: dict[str, Thumbnail]
    missing: dict[str, str]  # The reason for each key. It names local paths: not for the page.


def load_pictures(info: RunInfo, keys: Sequence[str]) -> Pictures:
    stored = info.settings.get("MMAD_DATA")
    location = read_settings().data or (Path(stored) if stored else None)
    try:
        root = root_for(info.protocol.dataset, location)
    except MMADError as error:
        return Pictures({}, dict.fromkeys(keys, str(error)))
    with ThreadPoolExecutor(_THREADS) as pool:
        jobs = {key: pool.submit(_thumbnail, root, key) for key in dict.fromkeys(keys)}
    pictures = Pictures({}, {})
    for key, job in jobs.items():
        try:
            pictures.found[key] = job.result()
        except MMADError as error:
            pictures.missing[key] = str(error)
    return pictures


def _thumbnail(root: Root, key: str) -> Thumbnail:
    with images.opened(root.read(key), key) as image:
        size = images.fitted(image.size, _MAX_PIXELS)
        image.draft(None, size)  # A large JPEG decodes several times quicker at a smaller scale.
        while True:
            encoded = io.BytesIO()
            images.as_rgb(image, size).save(encoded, "WEBP", quality=70, method=2)
            if encoded.tell() <= _MAX_BYTES:
                break
            size = images.fitted(size, size[0] * size[1] * 2 // 3)  # Fine texture packs badly.
    content = base64.b64encode(encoded.getvalue()).decode()
    return Thumbnail(Markup(f"data:image/webp;base64,{content}"), size)
