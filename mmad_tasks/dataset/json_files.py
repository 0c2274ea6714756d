"""Reading JSON that users hand us, with errors that name the file, the place and the cause."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from mmad_tasks.errors import MMADError

T = TypeVar("T")

_adapter: Callable[[Any], TypeAdapter] = cache(TypeAdapter)
# Pydantic's own words for these speak of Python classes.
_CAUSES = {
    "model_type": "Input should be an object with named fields",
    "dataclass_type": "Input should be an object with named fields",
    "tuple_type": "Input should be a list",
    "unexpected_keyword_argument": "There is no such key",
}


def read_text(path: Path, max_bytes: int) -> str:
    """The text of a file in UTF-8 or UTF-16, with or without a byte order mark."""
    try:
        if path.stat().st_size > max_bytes:
            raise MMADError(f"{path} is over the limit of {max_bytes // 10**6:,} MB.")
        content = path.read_bytes()
        return content.decode(json.detect_encoding(content))
    except OSError as error:
        raise MMADError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise MMADError(f"{path}, line {line}: not UTF-8 text. Save the file as UTF-8.") from None


def parse_json(text: str, path: Path, first_line: int = 1) -> Any:
    try:
        return _DECODER.decode(text)
    except json.JSONDecodeError as error:
        if error.msg == "Extra data" and text[error.pos] == text.lstrip()[0] in "[{":
            raise MMADError(
                f"{path}, line {first_line + error.lineno - 1}: a second pass or another file was "
                "appended here. Keep only one of them."
            ) from None
        raise MMADError(
            f"{path}, line {first_line + error.lineno - 1}: not valid JSON ({error.msg}, column "
            f"{error.colno}). The file is cut off, damaged or of another kind: use a whole copy."
        ) from None
    except (ValueError, RecursionError) as error:
        raise MMADError(f"{path}, from line {first_line}: {error}. Correct the file.") from None


def json_lines(text: str, path: Path) -> Iterator[tuple[int, Any]]:
    """The number and value of each line that is not blank, parsed only when it is asked for."""
    for number, line in enumerate(re.finditer(r"^.*", text, re.MULTILINE), start=1):
        if line[0].strip():
            yield number, parse_json(line[0], path, number)


def line_of_entry(text: str, index: int) -> int:
    """The line on which an entry of a valid JSON list starts."""
    start = end = text.index("[") + 1
    for _ in range(index + 1):
        start = next(n for n in range(end, len(text)) if text[n] not in ", \t\r\n")
        end = _DECODER.raw_decode(text, start)[1]
    return text.count("\n", 0, start) + 1


def validated(kind: type[T], value: Any, where: str, official: bool = False) -> T:
    """The value as the given type. `where` names the file and entry for the error."""
    try:
        return _adapter(kind).validate_python(value, context={"official": official})
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, _path_in(value, first["loc"], first["type"] == "missing")))
        cause = _CAUSES.get(first["type"], first["msg"].removeprefix("Value error, "))
        raise MMADError(
            f"{where}: {place}{': ' if place else ''}{cause}. Correct it there."
        ) from None


def _path_in(value: Any, location: tuple[Any, ...], is_missing: bool) -> Iterator[Any]:
    """Pydantic's location, less the names of the types that it tried."""
    for step in location:
        if isinstance(step, int) or (isinstance(value, dict) and step in value):
            yield step
            with suppress(LookupError, TypeError):
                value = value[step]
        elif is_missing and step == location[-1]:
            yield step


@contextmanager
def naming(where: str) -> Iterator[None]:
    """Turn a ValueError about a file's content into the same error as `validated` gives."""
    try:
        yield
    except ValueError as error:
        raise MMADError(f"{where}: {error}. Correct it there.") from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    # Plain JSON would keep the last of two entries and lose the first without a word.
    result = dict(pairs)
    if len(result) < len(pairs):
        repeated = Counter(key for key, _ in pairs).most_common(1)[0][0]
        raise ValueError(f"the key {repeated!r} appears twice")
    return result


_DECODER = json.JSONDecoder(object_pairs_hook=_without_repeats)
