"""Reading single members of a zip, whether it is on the disk or on the Hub."""

import io
import struct
import zipfile
import zlib
from typing import BinaryIO

# What a cut-off or garbled zip raises, depending on where the damage lies.
ZIP_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    struct.error,
    EOFError,
    NotImplementedError,
    UnicodeDecodeError,
)

# A member's header ends with the lengths of the two fields that lie between it and the data.
_MEMBER_HEADER = struct.Struct("<26xHH")

Members = dict[str, zipfile.ZipInfo]


def list_members(zip_file: BinaryIO) -> Members:
    """The zip's files by name."""
    with zipfile.ZipFile(zip_file) as archive:
        return {member.filename: member for member in archive.infolist() if not member.is_dir()}


def open_member(zip_file: BinaryIO, member: zipfile.ZipInfo) -> zipfile.ZipExtFile:
    """A member as a file, which is checked against its CRC when read to the end.

    `ZipFile.open` is tied to one open file, whose position forked workers would share and for
    which threads would queue. Here each caller brings its own, and the listing is parsed once.
    """
    zip_file.seek(member.header_offset)
    name_length, extra_length = _MEMBER_HEADER.unpack(zip_file.read(_MEMBER_HEADER.size))
    zip_file.seek(name_length + extra_length, io.SEEK_CUR)
    return zipfile.ZipExtFile(zip_file, "r", member)
