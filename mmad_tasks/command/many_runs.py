"""Reading all the runs at some paths, in several processes if they are large."""

import gc
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import TypeVar

from mmad_tasks.errors import show_notices
from mmad_tasks.runs.narrowing import Narrowed, checked, narrow
from mmad_tasks.runs.run import Run
from mmad_tasks.runs.run_reading import run_at, run_files_at

T = TypeVar("T")

_PARALLEL_FROM = 20_000_000  # Bytes, about one full run. Less is read before a process has started.
_MOST_PROCESSES = 8  # Each holds one run.


def read_many(
    paths: Sequence[Path], only: Path | None, exclude: Path | None, keep: Callable[[Run], T]
) -> list[T]:
    """What `keep` makes of each run, after --only and --exclude. It runs where the run is read."""
    files = run_files_at(*paths)
    read = partial(_read, only=only, exclude=exclude, keep=keep)
    processes = min(len(files), os.cpu_count() or 1, _MOST_PROCESSES)
    size = sum(os.path.getsize(file) for file in files if os.path.isfile(file))
    if processes == 1 or size < _PARALLEL_FROM:
        return checked(list(map(read, files)))
    with ProcessPoolExecutor(processes, initializer=_start_process) as pool:
        return checked(list(pool.map(read, files)))


def scored(run: Run) -> Run:
    """The whole run, which remembers the scores that were worked out here."""
    _ = run.result, run.ci95
    return run


def _start_process() -> None:
    show_notices()
    gc.disable()  # As in the command's own process.


def _read(
    file: Path, only: Path | None, exclude: Path | None, keep: Callable[[Run], object]
) -> Narrowed:
    run = narrow(run_at(file), only, exclude)
    return run._replace(left=run.left and keep(run.left))
