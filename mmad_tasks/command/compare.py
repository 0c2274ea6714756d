"""`mmad compare`: the difference between two runs, on the questions or images that both have."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

from mmad_tasks.benchmark import intervals, metrics
from mmad_tasks.core.identity import differing_facts
from mmad_tasks.core.intervals import Difference
from mmad_tasks.questions.question import SUBTASKS
from mmad_tasks.core.run import Run, RunInfo
from mmad_tasks.core.terminal import number, printable, text_table
from mmad_tasks.errors import MMADError


@dataclass(frozen=True)
class Comparison:
    a: RunInfo
    b: RunInfo
    metric: str
    overall: Difference
    by_subtask: dict[str, Difference]
    by_source: dict[str, Difference]
    paired: int
    images: int
    only_a: int
    only_b: int


def compare(a: Run, b: Run) -> Comparison:
    asks = a.info.protocol.asks
    if asks != b.info.protocol.asks:
        raise MMADError(f"RUN_A has {asks} and RUN_B {b.info.protocol.asks}. Name two of a kind.")
    if "probe" in (a.info.protocol.dataset, b.info.protocol.dataset):
        raise MMADError("The probe finds a box format and gives no score. Use `mmad score`.")

    items_a, items_b = _by_identity(a), _by_identity(b)
    shared = sorted(items_a.keys() & items_b.keys())
    if not shared:
        raise MMADError(f"The two runs have no {asks} in common. Name runs on the same data.")
    paired_a, paired_b = ([items[key] for key in shared] for items in (items_a, items_b))
    if asks == "boxes":
        metric, subtasks, scores = "mask_iou", [], intervals.box_scores
        tally_a, tally_b = intervals.box_tally(paired_a), intervals.box_tally(paired_b)
    else:
        metric, subtasks, scores = "accuracy", list(SUBTASKS), intervals.question_scores
        tally_a, tally_b = metrics.tally(paired_a), metrics.tally(paired_b)
    overall, *parts = intervals.paired(tally_a.by_image, tally_b.by_image, scores)
    return Comparison(
        a=a.info,
        b=b.info,
        metric=metric,
        overall=overall,
        by_subtask=_named(subtasks, parts[: len(subtasks)]),
        by_source=_named(tally_a.sources, parts[len(subtasks) :]),
        paired=len(shared),
        images=len(tally_a.by_image),
        only_a=len(items_a) - len(shared),
        only_b=len(items_b) - len(shared),
    )


def as_object(result: Comparison) -> dict[str, Any]:
    return {
        "metric": result.metric,
        **asdict(result.overall),
        "by_subtask": {name: asdict(part) for name, part in result.by_subtask.items()},
        "by_source": {name: asdict(part) for name, part in result.by_source.items()},
        "paired": result.paired,
        "images": result.images,
        "only_a": result.only_a,
        "only_b": result.only_b,
        "signatures": [result.a.signature, result.b.signature],
        "differs": differing_facts([result.a, result.b]),
    }


def as_text(result: Comparison) -> str:
    boxes = result.a.protocol.asks == "boxes"
    decimals = 4 if boxes else 2
    rows = [
        [
            name,
            number(part.a, decimals),
            number(part.b, decimals),
            f"{part.difference:+.{decimals}f}",
            " to ".join(f"{end:+.{decimals}f}" for end in part.ci95),
            number(part.p_value, 4),
        ]
        for name, part in [
            (result.metric, result.overall),
            *result.by_subtask.items(),
            *result.by_source.items(),
        ]
    ]
    facts = differing_facts([result.a, result.b])
    differs = [[name, *values] for name, values in facts.items()]
    questions = "" if boxes else f"{result.paired:,} questions on "
    return "\n".join(
        [
            printable(f"A: {result.a.task}: {result.a.model.name}"),
            printable(f"B: {result.b.task}: {result.b.model.name}"),
            f"Paired: {questions}{result.images:,} images. Left out: {result.only_a:,} that only "
            f"A has, {result.only_b:,} that only B has.",
            "",
            text_table(["", "A", "B", "B - A", "95% interval", "p"], rows),
            "",
            text_table(["What differs", "A", "B"], differs)
            if differs
            else "The two runs have the same signature, model and generation settings.",
        ]
    )


def _by_identity(run: Run) -> dict[str, Any]:
    """A run's box records or verdicts, under keys that mean the same in any other run."""
    if run.info.protocol.asks == "boxes":
        return {record.image: record for record in run.records}
    items = {}
    for record, credit in sorted(metrics.verdicts(run.records), key=lambda pair: pair[0].number):
        # Not its number or options: releases and official files renumber, and seeds reorder.
        identity = "\n".join([record.image, record.subtask, *record.text.split()])
        while identity in items:  # An image may ask the same again.
            identity += "\n"
        items[identity] = record, credit
    return items


def _named(names: Sequence[str], parts: Sequence[Difference]) -> dict[str, Difference]:
    pairs = zip(names, parts, strict=True)
    return {name: part for name, part in pairs if not math.isnan(part.difference)}
