"""The end of a run: its records file, its entries in the host's results, and its summary."""

from __future__ import annotations

import itertools
import math
from dataclasses import replace
from datetime import datetime, timezone
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mmad_tasks.benchmark import summary
from mmad_tasks.core.run import Run
from mmad_tasks.runs import run_files
from mmad_tasks.workarounds.call_stack import host_frame

if TYPE_CHECKING:
    from mmad_tasks.host.task import MMADTask

_LOWER_IS_BETTER = {"overkill", "miss", "no_answer", "closest_match", "no_box", "out_of_range"}


def add_results(
    results: dict[str, Any], tasks: list[MMADTask], folder: Path | None, stamp: str
) -> None:
    date = datetime.now(timezone.utc).isoformat()
    versions = {name: version(name) for name in ("mmad-tasks", "lmms-eval", "transformers")}
    results["mmad"] = {}
    for task in tasks:
        name = task.info.task
        run = Run(replace(task.info, date=date, versions=versions), task.records)
        scores = {metric: value for metric, value in task.scores.items() if not math.isnan(value)}
        results["results"][name] = {"alias": results["results"][name]["alias"]} | {
            f"{metric},none": value for metric, value in scores.items()
        }
        results["higher_is_better"][name] = {
            metric: metric not in _LOWER_IS_BETTER for metric in scores
        }
        results["n-shot"][name] = task.plan.protocol.shots
        if "samples" in results:
            _tidy_samples(results["samples"][name], run, task.headline)

        text, failed = summary.summarize(run, task.scores), summary.failures(run).total()
        if folder:
            path = _unused_path(folder, stamp, name)
            run_files.write_run(run, path)
            text += f"\nRecords: {path}"
            text += "\nRun the same command again to ask only the failed requests." * bool(failed)
        results["mmad"][name] = {
            "signature": run.info.signature,
            "failed_requests": failed,
            **summary.breakdowns(run),
            "summary": text,
        }


def announce(results: dict[str, Any]) -> None:
    """Print our summaries. On the command line they follow the host's table, to be seen last."""
    if not (frame := host_frame("cli_evaluate")):
        print(_summaries(results))
        return
    make_table = frame.f_globals["make_table"]

    def with_summaries(shown: dict[str, Any], column: str = "results") -> str:
        is_last = shown is results and (column == "groups" or "groups" not in shown)
        return make_table(shown, column) + (_summaries(results) if is_last else "")

    frame.f_globals["make_table"] = with_summaries


def _summaries(results: dict[str, Any]) -> str:
    return "".join(f"\n{task['summary']}\n" for task in results["mmad"].values())


def _tidy_samples(samples: list[dict[str, Any]], run: Run, headline: str) -> None:
    """Make the samples log enough to score again. The host logs the reply itself."""
    samples.sort(key=lambda sample: sample["doc_id"])  # It lists them rank by rank.
    for sample, record in zip(samples, run.records, strict=True):
        del sample[headline]
        sample["mmad"] = {name: value for name, value in vars(record).items() if name != "reply"}
    samples[0]["mmad_run"] = run_files.header(run)


def _unused_path(folder: Path, stamp: str, task: str) -> Path:
    # The host's time stamp is the same for every call of simple_evaluate in one process.
    stamps = (f"{stamp}-{n}" if n > 1 else stamp for n in itertools.count(1))
    paths = (folder / f"{stamp}{run_files.RECORDS}{task}.jsonl" for stamp in stamps)
    return next(path for path in paths if not path.exists())
