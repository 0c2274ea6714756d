"""Lists of images to keep or to leave out, as people and spreadsheets write them."""

import fnmatch
import json
import posixpath
import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator
from functools import cache
from pathlib import Path, PurePosixPath

from more_itertools import map_reduce

from mmad_tasks.core.digest import digest
from mmad_tasks.core.image_keys import folder_of
from mmad_tasks.dataset.json_files import read_text
from mmad_tasks.errors import MMADError

_MAX_BYTES = 20_000_000
_MAX_LINE = 4096
_WILDCARD = re.compile(r"[*?[]")
_QUOTES = re.compile(r"""^\[?\s*["'“”]+|["'“”]+\s*\]?,?$""")  # Also at a list's ends.
_IMAGE_FILE = re.compile(r"\.(?:png|jpe?g|bmp|tiff?|webp|p[gp]m)\b", re.IGNORECASE)
# In the last four parts of the path of a reference or a mask.
_NO_QUERY = re.compile(
    r"(?:^|/)(?:train|gt|ground_truth|(?:r[gb]+_)?masks?)/|_(?:mask|gt)\.\w+\W*$"
)
FORM = (
    "A line is an image's key, a path that ends in one, a folder, or a pattern such as VisA/pcb*/*."
)


class ImageList:
    """A file's lines, matched against the keys that there are."""

    def __init__(self, path: Path, keys: Iterable[str]) -> None:
        self.path, self.matched = path, set[str]()
        self.unmatched: dict[int, str] = {}  # By line number.
        self._keys = map_reduce(keys, _spelling)
        self._folders = {str(x) for key in self._keys for x in PurePosixPath(key).parents[:-1]}
        for number, line in enumerate(_lines(path), start=1):
            if len(line) > _MAX_LINE:
                raise MMADError(f"{path}, line {number}: over {_MAX_LINE:,} characters. {FORM}")
            if line.strip(" \t\xa0,;\"'[]") and not line.lstrip().startswith("#"):
                if found := self._named_by(line):
                    self.matched.update(found)
                else:
                    self.unmatched[number] = line.strip()
        if not self.matched and not self.unmatched:
            raise MMADError(f"{path} lists no image. {FORM}")

    def quoted(self, numbers: Iterable[int]) -> str:
        """The first of these lines, which match nothing."""
        lines = [f"line {number}: {self.unmatched[number][:200]!r}" for number in numbers]
        return "; ".join(lines[:3]) + (f"; {len(lines) - 3:,} more" if lines[3:] else "")

    def _named_by(self, line: str) -> set[str]:
        """By each of its cells and words that holds a path, or by the whole line.

        It is empty if any of them is an unknown image, which the others must not hide.
        """
        cells, words = _paths(line, r"[,;\t]"), _paths(line, r"\s")
        find = cache(self._find)  # Most lines are one cell and one word.
        for cell in cells:
            images = list(filter(self._means_queries, _paths(cell, r"\s")))
            is_known = len(images) < 2 and (find(cell) or (not cells[1:] and find(line)))
            if not (is_known or all(map(find, images))):
                return set()
        by_word = list(map(find, words))
        if words[1:]:  # Or they are parts of one path, of which the first may name a folder.
            by_word = [keys for keys in by_word if len(keys) == 1]
        found = [keys for cell in cells if (keys := find(cell))] or [find(line)]
        found = [keys for keys in [*found, *by_word] if keys]
        # A folder beside one of its images is that image's category.
        return {key for keys in found if not any(x < keys for x in found) for key in keys}

    def _means_queries(self, path: str) -> bool:
        parts = _spelling(path.strip("[]{}\"'“”")).split("/")
        is_ours = _IMAGE_FILE.search(path) or any(map(self._is_folder, parts))
        return bool(is_ours) and not _NO_QUERY.search("/".join(parts[-4:]))

    def _find(self, text: str) -> set[str]:
        parts = _spelling(_QUOTES.sub("", text.strip()).strip()).split("/")
        # Only a dataset's folder can start the key in a longer path, or else `*` would.
        for start in (n for n, part in enumerate(parts) if n == 0 or self._is_folder(part)):
            names = list(_aliases("/".join(parts[start:])))
            found = [name for name in names if name in self._keys]
            for folder in self._folders.intersection(names):
                found += [key for key in self._keys if key.startswith(f"{folder}/")]
            if not found and _WILDCARD.search(names[0]):
                found = [key for name in names for key in fnmatch.filter(self._keys, name)]
            if found:
                return {key for name in found for key in self._keys[name]}
        return set()

    def _is_folder(self, name: str) -> bool:
        return any(alias in self._folders for alias in _aliases(name))


def kept(keys: Iterable[str], only: ImageList | None, exclude: ImageList | None) -> set[str]:
    chosen = set(keys) & only.matched if only else set(keys)
    return chosen - exclude.matched if exclude else chosen


def split_name(keys: Collection[str]) -> str:
    """The number of images and a hash of their keys, which no list's spelling can change."""
    return f"{len(keys)}@{digest(sorted(keys))[:8]}"


def _lines(path: Path) -> list[str]:
    """A JSON list's entries count as lines."""
    text = read_text(path, _MAX_BYTES)
    try:
        entries = json.loads(text) if text.lstrip().startswith(("[", "{")) else text.splitlines()
    except (ValueError, RecursionError):
        return text.splitlines()
    if not isinstance(entries, list) or not all(isinstance(x, str) for x in entries):
        raise MMADError(f"{path} is JSON, but no plain list of paths. Save one path a line.")
    return entries


def _paths(text: str, separator: str) -> list[str]:
    return [part for part in re.split(separator, text) if re.search(r"[/\\]", part)]


def _spelling(path: str) -> str:
    """The same for any spelling that names the same file on Windows or macOS."""
    path = unicodedata.normalize("NFKC", re.sub("[\u200b-\u200f\u202a-\u202e\ufeff]", "", path))
    return posixpath.normpath(path.replace("\\", "/").casefold())


def _aliases(name: str) -> Iterator[str]:
    """DS-MVTec holds MVTec AD's test images, which a list of training images may name so."""
    yield name
    if folder_of(name) == "mvtec-ad":
        yield name.replace("mvtec-ad", "ds-mvtec", 1).replace("/test/", "/image/", 1)
