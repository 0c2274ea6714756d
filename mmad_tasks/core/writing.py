"""Writing files, so that a failure loses nothing and says what to do."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from mmad_tasks.errors import MMADError


def write_whole(path: Path, content: str | bytes) -> None:
    """Write a file whole or not at all, since readers take no lock."""
    if isinstance(content, str):
        content = content.encode(errors="replace")
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    with saving(path):
        try:
            partial.write_bytes(content)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


@contextmanager
def saving(path: Path) -> Iterator[None]:
    """Make the file's folder, and turn a failure to write into a clear error."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield
    except OSError as error:
        raise MMADError(
            f"Cannot write {path}: {error.strerror}. Free some space or correct the path, then run "
            "the same command again. What was saved before is kept."
        ) from None
