"""`mmad compare`: the difference between two runs, on the questions or images that both have."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

from mmad_tasks.core.identity import differing_facts
from mmad_tasks.core.intervals import Difference, paired
from mmad_tasks.core.kind import Kind
from mmad_tasks.core.terminal import number, printable, text_table
from mmad_tasks.errors import MMADError
from mmad_tasks.runs.run import Run, RunInfo


@dataclass(frozen=True)
class Comparison:
    a: RunInfo
    b: RunInfo
    kind: Kind[Any, Any]
    overall: Difference
    by_subtask: dict[str, Difference]
    by_source: dict[str, Difference]
    paired: int
    images: int
    only_a: int
    only_b: int


def compare(a: Run, b: Run) -> Comparison:
    kind = a.kind
    if not (kind.is_a_score and b.kind.is_a_score):
        raise MMADError("The probe finds a box format and gives no score. Use `mmad score`.")
    if kind is not b.kind:
        raise MMADError(f"RUN_A has {kind.name} and RUN_B {b.kind.name}. Name two of a kind.")

    shared = [key for key in a.counted if key in b.counted]
    if not shared:
        raise MMADError(f"The two runs have no {kind.name} in common. Name runs on the same data.")
    tally_a, tally_b = (kind.tally([run.counted[key] for key in shared]) for run in (a, b))
    overall, *parts = paired(tally_a.by_image, tally_b.by_image, kind.tally_scores)
    subtasks = kind.subtasks
    return Comparison(
        a=a.info,
        b=b.info,
        kind=kind,
        overall=overall,
        by_subtask=_named(subtasks, parts[: len(subtasks)]),
        by_source=_named(tally_a.sources, parts[len(subtasks) :]),
        paired=len(shared),
        images=len(tally_a.by_image),
        only_a=len(a.counted) - len(shared),
        only_b=len(b.counted) - len(shared),
    )


def as_object(result: Comparison) -> dict[str, Any]:
    return {
        "metric": result.kind.headline,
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
    decimals = result.kind.decimals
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
            (result.kind.headline, result.overall),
            *result.by_subtask.items(),
            *result.by_source.items(),
        ]
    ]
    facts = differing_facts([result.a, result.b])
    differs = [[name, *values] for name, values in facts.items()]
    counts = {result.kind.units: result.paired, "images": result.images}
    shared = " on ".join(f"{count:,} {name}" for name, count in counts.items())
    return "\n".join(
        [
            printable(f"A: {result.a.task}: {result.a.model.name}"),
            printable(f"B: {result.b.task}: {result.b.model.name}"),
            f"Paired: {shared}. Left out: {result.only_a:,} that only "
            f"A has, {result.only_b:,} that only B has.",
            "",
            text_table(["", "A", "B", "B - A", "95% interval", "p"], rows),
            "",
            text_table(["What differs", "A", "B"], differs)
            if differs
            else "The two runs have the same signature, model and generation settings.",
        ]
    )


def _named(names: Sequence[str], parts: Sequence[Difference]) -> dict[str, Difference]:
    pairs = zip(names, parts, strict=True)
    return {name: part for name, part in pairs if not math.isnan(part.difference)}
