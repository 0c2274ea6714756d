"""Reading many runs, and keeping only their scores."""

import gc
import os
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mmad_tasks.command import published
from mmad_tasks.core.digest import digest
from mmad_tasks.core.kind import Kind, Result
from mmad_tasks.errors import show_notices
from mmad_tasks.runs.run import Run, RunInfo
from mmad_tasks.runs.run_reading import read_run, run_files_at

_PARALLEL_FROM = 20_000_000  # Bytes, about one full run. Less is read before a process has started.
_MOST_PROCESSES = 8  # Each holds one run.


@dataclass(frozen=True)
class Scores:
    info: RunInfo
    kind: Kind[Any, Any]
    result: Result
    ci95: tuple[float, float]
    units: int
    covered: str  # A digest of its questions or images.
    failed: int
    group: published.Group | None
    why_no_group: str


def read_scores(paths: Sequence[Path]) -> list[Scores]:
    files = run_files_at(*paths)
    processes = min(len(files), os.cpu_count() or 1, _MOST_PROCESSES)
    size = sum(os.path.getsize(file) for file in files if os.path.isfile(file))
    if processes == 1 or size < _PARALLEL_FROM:
        return list(map(_read, files))
    with ProcessPoolExecutor(processes, initializer=_start_process) as pool:
        return list(pool.map(_read, files))


def _start_process() -> None:
    show_notices()
    gc.disable()  # As in the command's own process.


def _read(file: Path) -> Scores:
    return scores_of(read_run(file))


def scores_of(run: Run) -> Scores:
    coverage = len(run.counted), digest(list(run.counted))
    failed = run.failures.total()
    return Scores(
        run.info, run.kind, run.result, run.ci95, *coverage, failed, *published.group_of(run)
    )
