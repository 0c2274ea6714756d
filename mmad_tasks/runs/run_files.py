"""A run on the disk: a line of RunInfo, then a line for each record."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

from mmad_tasks.core.run import Run
from mmad_tasks.errors import MMADError

FORMAT = 1
RECORDS = "_records_"  # Between the time stamp and the task, in a finished run's file name.
UNFINISHED = "unfinished_"  # The start of the name of a run's saved replies.


def header(run: Run) -> dict[str, Any]:
    return {"mmad_format": FORMAT, "records": len(run.records), **asdict(run.info)}


def write_run(run: Run, path: Path) -> None:
    lines = (header(run), *map(vars, run.records))
    write_whole(path, "".join(json.dumps(line, default=str) + "\n" for line in lines))


def write_whole(path: Path, text: str) -> None:
    """Write a file whole or not at all."""
    partial = path.with_name(f"{path.name}.partial")
    with saving(path):
        try:
            partial.write_text(text, encoding="utf-8", errors="replace", newline="")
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
