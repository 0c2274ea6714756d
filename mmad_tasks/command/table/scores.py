"""All that a table keeps of a run."""

from dataclasses import dataclass
from typing import Any

from mmad_tasks.command import published
from mmad_tasks.core.digest import digest
from mmad_tasks.core.kind import Kind, Result
from mmad_tasks.runs.run import Run, RunInfo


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


def scores_of(run: Run) -> Scores:
    coverage = len(run.counted), digest(list(run.counted))
    failed = run.failures.total()
    return Scores(
        run.info, run.kind, run.result, run.ci95, *coverage, failed, *published.group_of(run)
    )
