"""What a box's numbers mean: the formats, and the image size that they refer to."""

import math
from dataclasses import dataclass

from mmad_tasks.boxes.parsing import WrittenBox
from mmad_tasks.core.request import Size


@dataclass(frozen=True)
class BoxFormat:
    """A coordinate convention."""

    grid: int | None  # The value at the image's far edges; None for pixels of the image sent.
    y_first: bool = False


FORMATS = {
    "pixels": BoxFormat(grid=None),
    "1000": BoxFormat(grid=1000),
    "1000_yx": BoxFormat(grid=1000, y_first=True),
    "unit": BoxFormat(grid=1),
}


def to_original(
    box: WrittenBox, box_format: str, sent_size: Size, original_size: Size
) -> list[float]:
    """The box as xyxy in pixels of the original image, neither rounded nor clipped."""
    return [
        value * side / extent
        for (value, extent), side in zip(
            _with_extents(box, box_format, sent_size), original_size * 2, strict=True
        )
    ]


def overflows(box: WrittenBox, box_format: str, sent_size: Size) -> bool:
    """Whether a corner lies outside the image when the box is read in this format."""
    pairs = _with_extents(box, box_format, sent_size)
    return any(not 0 <= value <= extent for value, extent in pairs)


def _with_extents(box: WrittenBox, box_format: str, sent_size: Size) -> list[tuple[float, int]]:
    """The numbers in xyxy order, each with the value that its axis has at the far edge."""
    convention = FORMATS[box_format]
    x1, y1, x2, y2 = box.numbers
    if convention.y_first and not box.named_axes:
        y1, x1, y2, x2 = box.numbers
    width, height = (convention.grid, convention.grid) if convention.grid else sent_size
    return [(x1, width), (y1, height), (x2, width), (y2, height)]


# Qwen2.5-VL answers in pixels of the image after its own resize. It leaves an image alone whose
# sides are multiples of 28 and whose area suits the back end; these limits suit every default.
PATCH = 28
_MIN_PIXELS = 200_704
MAX_PIXELS = 1_003_520
_OFFICIAL_LONG_SIDE = 512
_OFFICIAL_MIN_PIXELS = 50_176


def sent_size(original_size: Size, box_size: int | str) -> Size:
    """The size at which an image is sent; `box_size` is a long side in pixels, or "official"."""
    long_side = max(original_size)
    if box_size == "official":
        target, min_pixels = min(long_side, _OFFICIAL_LONG_SIDE), _OFFICIAL_MIN_PIXELS
    else:
        target, min_pixels = int(box_size), _MIN_PIXELS
    width, height = (max(1, round(side * target / long_side)) for side in original_size)
    return _on_patch_grid(width, height, min_pixels)


def _on_patch_grid(width: int, height: int, min_pixels: int) -> Size:
    """Qwen2.5-VL's resize rule, in its order of operations so that rounding agrees."""
    columns, rows = max(1, round(width / PATCH)), max(1, round(height / PATCH))
    area = columns * rows * PATCH**2
    if area > MAX_PIXELS:
        shrink = math.sqrt(width * height / MAX_PIXELS)
        columns, rows = (max(1, math.floor(side / shrink / PATCH)) for side in (width, height))
    elif area < min_pixels:
        grow = math.sqrt(min_pixels / (width * height))
        columns, rows = (math.ceil(side * grow / PATCH) for side in (width, height))
    return columns * PATCH, rows * PATCH
