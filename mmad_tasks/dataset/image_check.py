"""What can be found out about an image file before the first request, at little cost."""

import io
from typing import IO, NamedTuple
from zipfile import ZipExtFile

from PIL import Image

from mmad_tasks.core.request import Size
from mmad_tasks.dataset import pixels
from mmad_tasks.dataset.images import opened, refusing_truncated
from mmad_tasks.dataset.roots import Root
from mmad_tasks.errors import MMADError

_ENDINGS = {"PNG": b"IEND\xaeB`\x82", "JPEG": b"\xff\xd9", "MPO": b"\xff\xd9"}
_TAIL_BYTES = 4096  # Some cameras pad their files.


class Checked(NamedTuple):
    size: Size
    white: int | None  # The value that is taken for white, if it has more than 8 bits.


def check_file(root: Root, key: str) -> Checked:
    """MMAD's own 28 GB are too many to decode here, so a file that ends rightly is trusted."""
    with refusing_truncated(), root.open(key) as file, opened(file, key) as image:
        if pixels.is_deep(image):
            return Checked(image.size, pixels.white_of(pixels.values(image)))
        if not _ends_rightly(image, file):
            image.load()
        return Checked(image.size, None)


def check_alike(images: dict[str, Checked]) -> None:
    """A query and its references must be scaled alike, or the brightness would tell them apart."""
    whites = {image.white: key for key, image in images.items() if image.white}
    if len(whites) > 1:
        raise MMADError(
            f"{' and '.join(whites.values())} are shown together, but their values reach up to "
            f"{' and '.join(map(str, whites))}, so it is not clear which is white. Save them "
            "with 8 bits, as the model should see them."
        )


def _ends_rightly(image: Image.Image, file: IO[bytes]) -> bool:
    if not (ending := _ENDINGS.get(image.format or "")):
        return False
    if isinstance(file, ZipExtFile):  # To reach its end would be to unpack it.
        return True
    file.seek(max(0, file.seek(0, io.SEEK_END) - _TAIL_BYTES))
    return ending in file.read()
