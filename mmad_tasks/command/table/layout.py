"""What a table holds, whatever its format: rows, columns, the best figures and the notes."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from more_itertools import first, map_reduce, unique_everseen

from mmad_tasks.command.naming import METRIC_NAMES
from mmad_tasks.command.published import Group
from mmad_tasks.command.table.scores import Scores
from mmad_tasks.core.image_keys import in_table_order


@dataclass
class Line:
    """A run or a published result."""

    name: str
    scores: dict[str, float]
    rivals: str | None  # Lines with equal values here compete for the best figure.
    notes: list[str]
    ci95: tuple[float, float] = (math.nan, math.nan)
    best: set[str] = field(default_factory=set)


@dataclass(frozen=True)
class Table:
    columns: dict[str, str]  # The key in a line's scores, and its title. The headline is last.
    lines: list[Line]
    decimals: int
    turned: bool  # Whether each line is printed as a column.


def lay_out(runs: dict[str, Scores], by: str, published: bool) -> Table:
    """`runs` are of one kind, by name."""
    kind = next(iter(runs.values())).kind
    covered = list(dict.fromkeys(run.covered for run in runs.values()))
    lines = [
        Line(name, _scores(run, by), run.covered, [*_notes(run, covered, published)], run.ci95)
        for name, run in runs.items()
    ]
    keys = list(dict.fromkeys(key for line in lines for key in line.scores if key != kind.headline))
    if by != "subtask":
        sources = in_table_order(key.partition("/")[0] for key in keys)
        keys.sort(key=lambda key: (sources.index(key.partition("/")[0]), key))
    if published:
        for group, rivals in {run.group: run.covered for run in runs.values() if run.group}.items():
            lines += _published(group, rivals)
        lines = list(unique_everseen(lines, lambda line: (line.name, *line.notes)))  # The humans.
    columns = {key: METRIC_NAMES.get(key, key) for key in [*keys, kind.headline]}
    _mark_best(lines, list(columns), kind.decimals)
    return Table(columns, lines, kind.decimals, turned=by == "category")


def _scores(run: Scores, by: str) -> dict[str, float]:
    metrics, breakdowns, headline = run.result.metrics, run.result.breakdowns, run.kind.headline
    if by == "subtask":  # Boxes have none, and get the metrics that their breakdowns have.
        names = run.kind.subtasks or tuple(first(breakdowns["by_source"].values()))
        parts = {name: metrics[name] for name in names}
    else:
        parts = {name: x.get(headline, math.nan) for name, x in breakdowns[f"by_{by}"].items()}
    return parts | {headline: metrics[headline]}


def _notes(run: Scores, covered: list[str], published: bool) -> Iterator[str]:
    if len(covered) > 1:
        yield (
            f"The runs cover different {run.kind.units}. This is set "
            f"{covered.index(run.covered) + 1} of {len(covered)}, with {run.units:,}. "
            "Compare only within a set."
        )
    if run.info.protocol.generated:
        yield "A demo on generated parts, not an MMAD score."
    elif len(covered) == 1 and run.units < run.kind.official_units:
        yield f"Covers {run.units:,} {run.kind.units}; MMAD has {run.kind.official_units:,}."
    if run.failed:
        yield f"{run.failed:,} requests failed and count as wrong."
    if published and run.group:
        yield f"Comparable with the published results for {run.group.title}."
    elif published:
        yield f"Not comparable with published results. {run.why_no_group}"


def _published(group: Group, covered: str) -> Iterator[Line]:
    for result in group.results():
        protocol = "" if result.human else f", for {group.title}"
        notes = [f"Published in {result.source}{protocol}."]
        notes += [f"{result.note[0].upper()}{result.note[1:]}."] if result.note else []
        yield Line(result.name, result.scores, None if result.human else covered, notes)


def _mark_best(lines: Sequence[Line], keys: Sequence[str], decimals: int) -> None:
    """Figures that print alike share the mark. A line with no rival gets none."""
    for rivals, group in map_reduce(lines, lambda line: line.rivals).items():
        for key in keys if rivals and len(group) > 1 else []:
            figures = [round(line.scores.get(key, math.nan), decimals) for line in group]
            best = max((x for x in figures if not math.isnan(x)), default=None)
            for line, figure in zip(group, figures, strict=True):
                if figure == best:
                    line.best.add(key)
