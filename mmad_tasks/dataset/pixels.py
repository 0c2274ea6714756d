"""The values in an image file, and how those of more than 8 bits become what a model sees."""

import numpy as np
from PIL import Image
from PIL.TiffImagePlugin import BITSPERSAMPLE

# What stands for white: 1.0, or the top of 8 to 16 bits. Cameras put 12 bits in 16-bit files.
_WHITES = (1, 2**8, 2**10, 2**12, 2**14, 2**16)
_DARKEST = 1 / 16  # Of white. An image that stays below it would arrive black,
_HOT_PIXELS = 0.001  # even if up to this share of its pixels is stuck at the top.


class Unreadable(Exception):
    """An image cannot be used. The message has the reason and the fix, and follows its name."""


def is_deep(image: Image.Image) -> bool:
    """Whether it has more than 8 bits a channel."""
    return image.mode[0] in "IF" or is_deep_colour(image)


def is_deep_colour(image: Image.Image) -> bool:
    """Pillow opens these as 8 bits, so only the header shows it, until the image is loaded."""
    if len(image.getbands()) == 1 or not (tiles := getattr(image, "tile", None)):
        return False
    if image.format == "PPM":
        return isinstance(tiles[0].args, tuple) and tiles[0].args[-1] > 255
    if image.format == "TIFF":
        return max(image.tag_v2.get(BITSPERSAMPLE, [8])) > 8  # type: ignore[attr-defined]
    return image.format == "PNG" and ";16" in tiles[0].args


def values(image: Image.Image) -> np.ndarray:
    """At full depth, as (row, column, channel): one channel, RGB or RGBA."""
    if is_deep_colour(image):
        import cv2  # Here, since `mmad score` imports this module and never needs it.

        file = image.fp  # type: ignore[attr-defined]
        file.seek(0)
        found = cv2.imdecode(np.frombuffer(file.read(), np.uint8), cv2.IMREAD_UNCHANGED)
        if found is None:
            raise OSError
        return np.dstack([found[..., 2::-1], found[..., 3:]])
    if len(image.getbands()) > 1:
        image = image.convert("RGBA" if "A" in image.getbands() else "RGB")
    found = np.atleast_3d(np.asarray(image))
    if image.mode == "F" and not np.isfinite(found).all():
        raise Unreadable("has values that are not numbers. Save it without them.")
    return found


def white_of(deep: np.ndarray) -> int:
    """The least of the usual ranges that holds the values, since files do not state theirs."""
    low, high = deep[..., :3].min(), deep[..., :3].max()
    white = 1 if high <= 1 and deep.dtype.kind == "f" else next((x for x in _WHITES if high < x), 0)
    is_dark = high > 0 and (deep[..., :3] >= _DARKEST * white).mean() < _HOT_PIXELS
    if low < 0 or not white or is_dark:
        raise Unreadable(
            f"has values from {low:g} to {high:g}, so it is not clear which is white. Save it "
            "with 8 bits, as the model should see it."
        )
    return white


def eight_bit(image: Image.Image) -> Image.Image:
    if not is_deep(image):
        return image
    deep = values(image)[..., :3]
    scaled = np.minimum(deep * np.float32(256 / white_of(deep)), 255).astype(np.uint8)
    return Image.fromarray(scaled if scaled.shape[2] == 3 else scaled[..., 0])
