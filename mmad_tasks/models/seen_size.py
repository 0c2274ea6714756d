"""The size to which a processor of Qwen2.5-VL's kind brings an image, and so counts pixels in."""

from collections.abc import Callable
from functools import cache
from typing import Any

from PIL import Image

from mmad_tasks.core.request import Size

_PATCH, _MERGE = 14, 2


def size_finder(processor: Any) -> Callable[[Size], Size | None]:
    """For any other processor, or none, the function gives None."""
    images = getattr(processor, "image_processor", None)
    grid = getattr(images, "patch_size", None), getattr(images, "merge_size", None)

    @cache
    def seen_size(size: Size) -> Size | None:
        if grid != (_PATCH, _MERGE):
            return None
        # The whole processor is asked, since its tokenizer's settings can overrule the images'.
        inputs = processor(text=[processor.image_token], images=[Image.new("RGB", size)])
        if "image_grid_thw" not in inputs:
            return None
        _, rows, columns = map(int, inputs["image_grid_thw"][0])
        return columns * _PATCH, rows * _PATCH

    return seen_size
