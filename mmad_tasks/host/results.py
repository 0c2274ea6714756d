"""Our runs in the host's results and samples log."""

import math
from collections.abc import Mapping
from typing import Any

from mmad_tasks.evaluation.flow import Outcome
from mmad_tasks.runs import run_files
from mmad_tasks.runs.run import Run
from mmad_tasks.runs.summary import summarize


def add_results(results: dict[str, Any], outcomes: Mapping[str, Outcome], resumable: bool) -> None:
    results["mmad"] = {}
    for name, outcome in outcomes.items():
        run = outcome.run
        scores = {metric: value for metric, value in run.metrics.items() if not math.isnan(value)}
        results["results"][name] = {"alias": results["results"][name]["alias"]} | {
            f"{metric},none": value for metric, value in scores.items()
        }
        results["higher_is_better"][name] = {x: x not in run.kind.lower_is_better for x in scores}
        results["n-shot"][name] = run.info.protocol.shots
        if "samples" in results:
            _complete_samples(results["samples"][name], run)

        text = summarize(run)
        if outcome.path:
            text += f"\nRecords: {outcome.path}"
        if outcome.path and run.failures and resumable:
            text += "\nRun the same command again to ask only the failed requests."
        results["mmad"][name] = {
            "signature": run.info.signature,
            "failed_requests": run.failures.total(),
            "rejected_requests": len(run.rejected),
            **run.result.breakdowns,
            "summary": text,
        }


def _complete_samples(samples: list[dict[str, Any]], run: Run) -> None:
    """Make the samples log enough to score again."""
    samples.sort(key=lambda sample: sample["doc_id"])  # The host lists them rank by rank.
    for sample, record in zip(samples, run.records, strict=True):
        sample["mmad"] = dict(vars(record))
        # The host logs the reply itself, unless it was told to strip the reasoning.
        if sample["filtered_resps"] == [record.reply]:
            del sample["mmad"]["reply"]
    samples[0]["mmad_run"] = run_files.header(run)
