"""A dataset root on the disk: extracted folders, the zips, or a mix. It is never written to."""

import os
import posixpath
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path, PureWindowsPath
from typing import IO, cast
from zipfile import ZipInfo

from more_itertools import map_reduce

from mmad_tasks.core.image_keys import folder_of
from mmad_tasks.dataset import pins
from mmad_tasks.dataset.roots.zips import ZIP_DAMAGE, Members, list_members, open_member
from mmad_tasks.errors import MMADError

# For any one annotation file or image. The largest real one, mmad.json, has about 30 MB.
MAX_FILE_BYTES = 256_000_000
NOT_FOUND = "not found"
BOXES_FIX = (
    f"Download it from {pins.BOXES_URL}, or rebuild it from the masks with "
    "`mmad prepare --boxes-from-masks -o FILE`"
)

_NAMES_SHOWN = 3
_LFS_POINTER_START = b"version https://git-lfs"
_LFS_POINTER_MAX_BYTES = 1024


class Unusable(Exception):
    """A file cannot be used. The message is the reason, worded to follow the file's name."""


class Root:
    """The dataset's files by key: a file's path from the root, with `/`.

    A key is sought in the folder tree first, then in the zip named after its first folder. Every
    failure is an `MMADError`. Only `annotation` and `require` may download, as `HubRoot`'s do.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        # Each zip is parsed once. One that cannot be parsed has the reason in place of members.
        self._listings: dict[Path, Members | str] = {}

    def annotation(self, name: str) -> Path:
        """The path of one of the three JSON files."""
        path = self.folder / name
        try:
            check_readable(path)
        except Unusable as reason:
            fix = BOXES_FIX if name == pins.BOXES else f"Take it from the dataset {pins.HUB_REPO}"
            raise MMADError(
                f"Cannot use {path}: {reason}. {fix}, and put it in the folder that MMAD_DATA "
                "names. Or unset MMAD_DATA to have the dataset downloaded."
            ) from None
        return path

    def require(self, keys: Iterable[str]) -> None:
        """Make sure that every key can be read."""
        if reasons := self._unusable(keys):
            raise self._error(reasons)

    def has(self, key: str) -> bool:
        return not self._unusable([key])

    def size(self, key: str) -> int:
        """The bytes of a file that has been required."""
        path, member = self._find(checked_key(key))
        return member.file_size if member else path.stat().st_size

    def read(self, key: str) -> bytes:
        """Safe from several threads and processes."""
        with self.open(key) as file:
            return file.read()

    @contextmanager
    def open(self, key: str) -> Iterator[IO[bytes]]:
        try:
            path, member = self._find(checked_key(key))
            with path.open("rb") as file:
                yield cast(IO[bytes], open_member(file, member)) if member else file
        except (Unusable, OSError) as reason:
            raise self._error({key: str(reason)}) from None
        except ZIP_DAMAGE as error:
            raise MMADError(
                f"{key} is damaged inside {path} ({error}). Delete {path.resolve()} and "
                "download it again."
            ) from None

    def files_under(self, folder: str) -> list[str]:
        """The sorted keys of the files directly in a folder, if any."""
        folder = checked_key(folder)
        try:
            _, members = self._open_zip(folder)
        except Unusable:
            members = {}
        names: set[str] = set()
        for place in _places(folder):
            names.update(path.name for path in (self.folder / place).glob("*") if path.is_file())
            prefix = f"{place}/"
            names.update(name.removeprefix(prefix) for name in members if name.startswith(prefix))
        # Names that start with a dot are the litter of macOS, such as .DS_Store and ._000.png.
        return sorted(f"{folder}/{name}" for name in names if "/" not in name and name[0] != ".")

    def _find(self, key: str) -> tuple[Path, ZipInfo | None]:
        """The file to open for a key, and the member to read if that file is a zip."""
        reasons = []
        for place in _places(key):
            try:
                check_readable(self.folder / place)
                return self.folder / place, None
            except Unusable as reason:
                reasons.append(str(reason))
        try:
            path, members = self._open_zip(key)
            return path, find_member(members, key)
        except Unusable as reason:
            reasons.append(str(reason))
        raise Unusable(next((reason for reason in reasons if reason != NOT_FOUND), NOT_FOUND))

    def _open_zip(self, key: str) -> tuple[Path, Members]:
        path = self._zip_path(zip_name(key))
        if path is None:
            raise Unusable(NOT_FOUND)
        if path not in self._listings:
            self._listings[path] = _listing(path)
        listing = self._listings[path]
        if isinstance(listing, str):
            raise Unusable(listing)
        return path, listing

    def _zip_path(self, name: str) -> Path | None:
        path = self.folder / name
        return path if os.path.isfile(path) else None

    def _unusable(self, keys: Iterable[str]) -> dict[str, str]:
        """The keys that cannot be read, each with its reason."""
        reasons = {}
        for key in dict.fromkeys(map(checked_key, keys)):
            try:
                self._find(key)
            except Unusable as reason:
                reasons[key] = str(reason)
        return reasons

    def _error(self, reasons: Mapping[str, str]) -> MMADError:
        zips = sorted({zip_name(key) for key in reasons})
        return unusable_files_error(
            reasons,
            f"under {self.folder} (MMAD_DATA)",
            f"Put a complete copy of {_first_few(zips)} there, zipped or extracted. Or leave a "
            "source out with MMAD_SOURCES, or unset MMAD_DATA to have the dataset downloaded.",
        )


def zip_name(key: str) -> str:
    return f"{folder_of(key)}.zip"


def find_member(members: Members, key: str) -> ZipInfo:
    for place in _places(key):
        if place in members:
            _check_size(members[place].file_size)
            return members[place]
    raise Unusable(NOT_FOUND)


def unusable_files_error(reasons: Mapping[str, str], where: str, fix: str) -> MMADError:
    """One message for any number of files: the count, the first few names by reason, the fix."""
    keys_by_reason = map_reduce(reasons, reasons.__getitem__)
    count = "1 file" if len(reasons) == 1 else f"{len(reasons):,} files"
    lines = [f"  {_first_few(keys)}: {reason}" for reason, keys in keys_by_reason.items()]
    return MMADError("\n".join([f"Cannot read {count} {where}:", *lines, fix]))


def _first_few(names: list[str]) -> str:
    shown = ", ".join(names[:_NAMES_SHOWN])
    return (
        shown if len(names) <= _NAMES_SHOWN else f"{shown} and {len(names) - _NAMES_SHOWN:,} more"
    )


def checked_key(key: str) -> str:
    """The key in its plain form. Only its text is judged, as symlinks out of a root are normal."""
    path = PureWindowsPath(key)  # Knows both separators, and drive letters.
    if path.anchor or ".." in path.parts or not path.parts or "\0" in key:
        raise MMADError(
            f"The path {key!r} is not inside the dataset root. Paths in an annotation file must "
            "be relative to the root, without '..'."
        )
    return posixpath.join(*path.parts)


def _places(key: str) -> tuple[str, str]:
    """Unzipping VisA.zip into a folder of its own gives VisA/VisA/..., so look there too."""
    return key, f"{folder_of(key)}/{key}"


def _check_size(size: int) -> None:
    if size == 0:
        raise Unusable("empty")
    if size > MAX_FILE_BYTES:
        raise Unusable(f"over the limit of {MAX_FILE_BYTES // 10**6} MB")


def check_readable(path: Path) -> None:
    if not os.path.isfile(path):
        raise Unusable(NOT_FOUND)
    if not os.access(path, os.R_OK):
        raise Unusable("no permission to read")
    _check_size(path.stat().st_size)
    _check_not_lfs_pointer(path)


def _check_not_lfs_pointer(path: Path) -> None:
    # Only tiny files are opened, which keeps the check of a whole dataset quick on a network disk.
    tiny = path.stat().st_size <= _LFS_POINTER_MAX_BYTES
    if tiny and path.read_bytes().startswith(_LFS_POINTER_START):
        raise Unusable("a Git LFS pointer, not the content (run `git lfs pull`)")


def _listing(path: Path) -> Members | str:
    """A zip's members, or the reason why they cannot be listed."""
    try:
        _check_not_lfs_pointer(path)
        with path.open("rb") as file:
            return list_members(file)
    except Unusable as reason:
        return f"{path.name} is {reason}"
    except ZIP_DAMAGE:
        return f"{path.name} is truncated or is not a zip"
    except OSError as error:
        return f"{path.name} cannot be opened ({error.strerror})"
