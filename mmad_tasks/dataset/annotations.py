"""The three annotation files, checked entry by entry."""

import hashlib
from pathlib import Path
from typing import Annotated, Any, TypeVar

from more_itertools import always_iterable
from pydantic import AfterValidator, BaseModel, BeforeValidator, Field

from mmad_tasks.dataset.json_files import parse_json, read_text, validated
from mmad_tasks.dataset.pins import BOXES, PINS
from mmad_tasks.dataset.roots.local_root import MAX_FILE_BYTES
from mmad_tasks.errors import MMADError


def forward_slashes(key: str) -> str:
    return key.replace("\\", "/")


Key = Annotated[str, AfterValidator(forward_slashes)]
Keys = Annotated[list[Key], BeforeValidator(lambda keys: list(always_iterable(keys)))]


class Entry(BaseModel):
    """What every annotation file says of an image. Each kind of task reads more."""

    random_templates: Keys = Field(default_factory=list)
    similar_templates: Keys = Field(default_factory=list)


E = TypeVar("E", bound=Entry)


def read_entries(path: Path, kind: type[E]) -> dict[str, E]:
    """A question file or a box manifest, by image key."""
    entries: dict[str, E] = {}
    content = _read_object(path)
    official = path.name == BOXES and sha256_of(path) == PINS[BOXES].sha256
    for key, value in content.items():
        if forward_slashes(key) in entries:
            raise MMADError(f"{path}: the entry {key!r} appears twice. Remove one.")
        entries[forward_slashes(key)] = validated(kind, value, f"{path}, entry {key!r}", official)
    return entries


def read_knowledge(path: Path) -> dict[tuple[str, str], str]:
    """Each source and category's texts, joined in file order as the official runners do."""
    sources = validated(dict[str, dict[str, dict[str, str]]], _read_object(path), str(path))
    return {
        (source, category): "\n".join(texts.values())
        for source, categories in sources.items()
        for category, texts in categories.items()
    }


def sha256_of(path: Path) -> str:
    """The hash of an annotation file, the same after Git or an editor adds CRLF or a BOM."""
    exact = hashlib.sha256(path.read_bytes()).hexdigest()
    if any(exact == pin.sha256 for pin in PINS.values()):
        return exact
    text = read_text(path, MAX_FILE_BYTES)
    return hashlib.sha256(text.replace("\r\n", "\n").encode()).hexdigest()


def _read_object(path: Path) -> dict[str, Any]:
    content = parse_json(read_text(path, MAX_FILE_BYTES), path)
    if not isinstance(content, dict) or not content:
        raise MMADError(f"{path} must be a JSON object with at least one entry, as MMAD's is.")
    return content
