"""`mmad score`: what a live run prints, with an interval."""

from typing import Any

from mmad_tasks.benchmark import summary
from mmad_tasks.core.intervals import ci95
from mmad_tasks.core.run import Run


def as_text(run: Run) -> str:
    return summary.summarize(run, summary.run_metrics(run), ci95(run))


def as_object(run: Run) -> dict[str, Any]:
    return {
        **summary.run_metrics(run),
        "ci95": ci95(run),
        "signature": run.info.signature,
        "task": run.info.task,
        "model": run.info.model.name,
        "replies": len(run.records),
        "failed_requests": summary.failures(run).total(),
        **summary.breakdowns(run),
    }
