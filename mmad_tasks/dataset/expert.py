"""The third image of `mmad_expert`: the query, with a detector's suspicious areas marked."""

import hashlib
import itertools
import math
from collections.abc import Iterable
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageDraw

from mmad_tasks.core.protocol import ExpertStyle
from mmad_tasks.dataset.images import as_rgb, opened
from mmad_tasks.dataset.masks import component_boxes
from mmad_tasks.dataset.pixels import Unreadable, values
from mmad_tasks.dataset.roots.local_root import checked_key, unusable_files_error
from mmad_tasks.errors import MMADError

# As in the official overlay, which marks the top third of each map's own range.
_LONG_SIDE = 512
_THRESHOLD = 2 / 3
_MAX_BOXES = 3
_RED, _LINE_WIDTH = (255, 0, 0), 2
_HIGHLIGHT_OPACITY = 0.7
_MAX_AREAS = 30  # Only the largest are merged into boxes; more than these are speckle.


class ExpertMaps:
    """A folder of greyscale maps. Each has its image's key, or that with the suffix `.png`."""

    def __init__(self, folder: Path | None) -> None:
        if folder is None or not folder.is_dir():
            raise MMADError(
                "This task needs anomaly maps: set MMAD_EXPERT_MAPS to a folder of greyscale maps "
                f"that mirrors the image keys{f' ({folder} is not a folder)' if folder else ''}."
            )
        self.folder = folder

    def path(self, key: str) -> Path | None:
        exact = self.folder / checked_key(key)
        return next((path for path in (exact, exact.with_suffix(".png")) if path.is_file()), None)

    def require(self, keys: Iterable[str]) -> None:
        paths = {key: self.path(key) for key in keys}
        if missing := {key: "no map" for key, path in paths.items() if not path}:
            where = f"under {self.folder} (MMAD_EXPERT_MAPS)"
            raise unusable_files_error(missing, where, "Export a map for every query image.")
        for path in filter(None, paths.values()):
            _read_map(path)

    def sha256(self, keys: Iterable[str]) -> str:
        digest = hashlib.sha256()
        for key in sorted(set(keys)):
            if path := self.path(key):
                digest.update(key.encode() + path.read_bytes())
        return digest.hexdigest()

    def mark(self, query: Image.Image, key: str, style: ExpertStyle) -> Image.Image:
        scale = min(1, _LONG_SIDE / max(query.size))
        size = (max(1, round(query.width * scale)), max(1, round(query.height * scale)))
        path = self.path(key)
        assert path is not None
        scores = np.asarray(_read_map(path).resize(size, Image.Resampling.BILINEAR))
        return _marked(as_rgb(query, size), scores / max(scores.max(), 1e-12), style)


def _read_map(path: Path) -> Image.Image:
    with opened(path.read_bytes(), str(path)) as image:
        scores = values(image.convert("RGB") if image.mode == "P" else image)[..., :3]
        if (scores != scores[..., :1]).any():
            raise Unreadable("is in colour, which hides its scores. Save the scores as grey.")
        if scores.min() < 0 and scores.max() <= 0:
            raise Unreadable("has only negative scores. Shift them so that 0 means normal.")
        return Image.fromarray(scores[..., 0].astype(np.float32))


def _marked(image: Image.Image, scores: np.ndarray, style: ExpertStyle) -> Image.Image:
    if style == "highlight":
        heat = cv2.applyColorMap((255 * scores.clip(0, 1)).astype(np.uint8), cv2.COLORMAP_VIRIDIS)
        return Image.blend(image, Image.fromarray(heat[..., ::-1]), _HIGHLIGHT_OPACITY)
    # The median keeps a flat map from marking more than half of the image.
    suspicious = (scores > max(_THRESHOLD, float(np.median(scores)))).astype(np.uint8)
    if style == "contour":
        contours = cv2.findContours(suspicious, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
        return Image.fromarray(cv2.drawContours(np.array(image), contours, -1, _RED, _LINE_WIDTH))
    draw = ImageDraw.Draw(image)
    for x1, y1, x2, y2 in _merged(component_boxes(suspicious)):
        draw.rectangle((x1 - 1, y1 - 1, x2, y2), outline=_RED, width=_LINE_WIDTH)
    return image


def _merged(boxes: list[list[int]]) -> list[list[int]]:
    """Join the two boxes with the nearest centres until few enough are left."""

    def doubled_centre(box: list[int]) -> tuple[int, int]:
        return box[0] + box[2], box[1] + box[3]

    boxes = sorted(boxes, key=lambda box: (box[2] - box[0]) * (box[3] - box[1]))[-_MAX_AREAS:]
    while len(boxes) > _MAX_BOXES:
        pairs = itertools.combinations(boxes, 2)
        a, b = min(pairs, key=lambda pair: math.dist(*map(doubled_centre, pair)))
        boxes.remove(a)
        boxes.remove(b)
        boxes.append([*map(min, a[:2], b[:2]), *map(max, a[2:], b[2:])])
    return boxes
