"""Decoding, shrinking and encoding one image."""

import io
import math
import struct
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import IO
from unittest.mock import patch

import numpy as np
from isal.isal_zlib import compress, crc32
from PIL import ExifTags, Image, ImageFile
from PIL.PngImagePlugin import PngImageFile

from mmad_tasks.core.request import Size
from mmad_tasks.dataset.pixels import Unreadable, eight_bit, is_deep, is_deep_colour
from mmad_tasks.errors import MMADError

MAX_IMAGE_PIXELS = 80_000_000  # The largest real image has about 9 million.
_PHOTOMETRIC = ExifTags.Base.PhotometricInterpretation
# For each orientation tag, what undoes it.
_UNDO = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_90,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_270,
}


def refusing_truncated() -> AbstractContextManager[object]:
    """lmms-eval tells Pillow to fill in whatever a file lacks. All threads share the switch."""
    return patch.object(ImageFile, "LOAD_TRUNCATED_IMAGES", False)


@contextmanager
def opened(content: bytes | IO[bytes], name: str) -> Iterator[Image.Image]:
    """The image with only its header read. No orientation tag is applied: boxes ignore it."""
    try:
        image = Image.open(io.BytesIO(content) if isinstance(content, bytes) else content)
        if image.width * image.height > MAX_IMAGE_PIXELS:
            raise Image.DecompressionBombError
        yield _as_stored(image)
    except Unreadable as reason:
        raise MMADError(f"{name} {reason}") from None
    except Image.DecompressionBombError:
        raise MMADError(
            f"{name} is over the limit of {MAX_IMAGE_PIXELS:,} pixels. Use a smaller image."
        ) from None
    except (OSError, SyntaxError, ValueError):
        raise MMADError(f"{name} is damaged or is not an image. Replace the file.") from None


def _as_stored(image: Image.Image) -> Image.Image:
    """Pillow turns a TIFF by its tag, and no other format."""
    tag = image.getexif().get(ExifTags.Base.Orientation) if image.format == "TIFF" else None
    if tag in _UNDO and is_deep_colour(image):
        raise Unreadable("has 16-bit colour and an orientation tag. Save it as a PNG.")
    if image.format == "TIFF" and is_deep(image) and image.getexif().get(_PHOTOMETRIC) == 0:
        raise Unreadable("has more than 8 bits, with 0 for white. Save it as a PNG.")
    return image.transpose(_UNDO[tag]) if tag in _UNDO else image


def fitted(size: Size, max_pixels: int) -> Size:
    """The largest size of the same shape within the limit. A smaller image keeps its size."""
    width, height = size
    if width * height <= max_pixels:
        return size
    return (
        max(1, math.isqrt(max_pixels * width // height)),
        max(1, math.isqrt(max_pixels * height // width)),
    )


def as_rgb(image: Image.Image, size: Size) -> Image.Image:
    """The pixels that a model sees: 8-bit RGB, resampled once, with no metadata."""
    image = eight_bit(image)
    if image.mode not in ("RGB", "L"):  # Grey is resized as it is, at a third of the cost.
        image = image.convert("RGB")
    if image.size != size:
        image = image.resize(size, Image.Resampling.LANCZOS)
    if image.mode != "RGB":
        image = image.convert("RGB")
    image.load()
    image = image._new(image.im)  # The same pixels. A WebP file's image cannot do without its info.
    image.info = {}
    return image


def encode_png(image: Image.Image) -> bytes:
    """An RGB image as PNG. Encoding is most of an API client's work, and with ISA-L's deflate it
    is 3 to 4 times quicker than in OpenCV and 7 times quicker than in Pillow, at a like size.
    """

    def chunk(kind: bytes, body: bytes) -> bytes:
        return (
            len(body).to_bytes(4, "big") + kind + body + crc32(body, crc32(kind)).to_bytes(4, "big")
        )

    rows = np.asarray(image).reshape(image.height, -1)
    lines = np.full((image.height, 1 + rows.shape[1]), 2, np.uint8)  # Filter 2: less the row above.
    lines[0, 1:] = rows[0]
    np.subtract(rows[1:], rows[:-1], out=lines[1:, 1:])
    header = struct.pack(">2I5B", *image.size, 8, 2, 0, 0, 0)  # 8 bits, RGB, not interlaced.
    chunks = chunk(b"IHDR", header), chunk(b"IDAT", compress(lines.data)), chunk(b"IEND", b"")
    return b"".join([b"\x89PNG\r\n\x1a\n", *chunks])


def is_plain_png(image: Image.Image) -> bool:
    """Whether any decoder reads the file as `as_rgb` does, so that it can be sent as it is."""
    if not isinstance(image, PngImageFile) or image.tile[0].args != "RGB":  # 8 bits a channel.
        return False
    image.load()  # Metadata may follow the pixels.
    return not image.info.keys() - {"dpi", "Software"}
