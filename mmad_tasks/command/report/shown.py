"""A run on the page, and its cases. A case is one question or image, with the replies to it."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import product
from typing import Any, NamedTuple

from mmad_tasks.command import published
from mmad_tasks.command.compare import Comparison, compare
from mmad_tasks.command.report.kinds import PARTS, Part
from mmad_tasks.core.image_keys import full_category, source_of
from mmad_tasks.core.terminal import printable
from mmad_tasks.runs.run import Run

WRONG, RIGHT = "wrong", "right"
APART = 0.1  # Two runs disagree on a case if their credits differ by this much.


class Facets(NamedTuple):
    """What the page can filter by. The cases with equal facets form a cell."""

    run: str  # A run's number, or for a disagreement two, as in "1-2".
    verdict: str
    source: str
    category: str
    subtask: str
    outcome: str
    rule: str


class Side(NamedTuple):
    shown: "Shown"
    records: list[Any]  # Several if the options were rotated.


class Case(NamedTuple):
    id: str
    facets: Facets
    sides: tuple[Side, ...]

    @property
    def image(self) -> str:
        return self.sides[0].records[0].image


@dataclass(eq=False)
class Shown:
    number: int  # From 1. It tells runs apart where colours are not seen.
    name: str
    run: Run

    @property
    def id(self) -> str:
        return str(self.number)

    @property
    def part(self) -> Part:
        return PARTS[self.run.kind.name]

    @property
    def scores(self) -> dict[str, float]:
        return self.run.metrics

    @cached_property
    def figures(self) -> object:
        return self.part.figures(self.run)

    @cached_property
    def comparable(self) -> tuple[published.Group | None, str]:
        return published.group_of(self.run)

    @cached_property
    def troubles(self) -> dict[str, int]:
        records = self.run.records
        return {
            "failed": sum(bool(record.failure) for record in records),
            "cut_off": sum(record.cut_off for record in records),
            "unanswered": sum(not record.reading and not record.failure for record in records),
        }

    @cached_property
    def cases(self) -> dict[str, Case]:
        """By their keys in `run.counted`."""
        part, run, places, cases = self.part, self.id, cache(_place), {}
        units = zip(self.run.counted.items(), part.replies(self.run), strict=True)
        for n, ((key, (record, credit)), records) in enumerate(units):
            worst = min(records, key=lambda record: record.credit) if records[1:] else record
            verdict = WRONG if credit < part.pass_mark else RIGHT
            facets = Facets(run, verdict, *places(record.image), *part.facets(worst))
            cases[key] = Case(f"{run}.{n}", facets, (Side(self, records),))
        return cases

    @cached_property
    def counts(self) -> dict[tuple[str, str], Counter[str]]:
        """The verdicts by source or category, and by subtask. An empty name stands for all."""
        counts: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
        for cell, count in Counter(case.facets for case in self.cases.values()).items():
            for place in product({cell.source, cell.category, ""}, {cell.subtask, ""}):
                counts[place][cell.verdict] += count
        return counts


@dataclass(eq=False)
class Pair:
    """Two runs of one kind."""

    a: Shown
    b: Shown

    @property
    def id(self) -> str:
        return f"{self.a.id}-{self.b.id}"

    @cached_property
    def comparison(self) -> Comparison | None:
        a, b = self.a.run, self.b.run
        return None if a.counted.keys().isdisjoint(b.counted) else compare(a, b)

    @cached_property
    def cases(self) -> dict[str, Case]:
        """Those on which they disagree. The rule is the one that read the worse reply."""
        cases = {}
        for n, (key, (_, credit)) in enumerate(self.a.run.counted.items()):
            gain = self.b.run.counted.get(key, (None, credit))[1] - credit
            if abs(gain) >= APART:
                a, b = self.a.cases[key], self.b.cases[key]
                better, worse = (self.b, a) if gain > 0 else (self.a, b)
                outcome = f"Run {better.number} does better"
                facets = worse.facets._replace(run=self.id, verdict=WRONG, outcome=outcome)
                cases[key] = Case(f"{self.id}.{n}", facets, a.sides + b.sides)
        return cases

    @cached_property
    def outcomes(self) -> list[tuple[str, int]]:
        return sorted(Counter(case.facets.outcome for case in self.cases.values()).items())


def rankings(runs: Sequence[Shown]) -> dict[published.Group, list[Shown | published.Row]]:
    """The runs among the published results that they can be compared with, the best first."""
    ranked: dict[published.Group, list[Shown | published.Row]] = {}
    for shown in runs:
        if group := shown.comparable[0]:
            rows = ranked.setdefault(group, [*group.results()])
            rows.append(shown)
            rows.sort(key=lambda row: -next(iter(row.scores.values())))
    return ranked


def _place(key: str) -> tuple[str, str]:
    """Printable, since they go into addresses."""
    return printable(source_of(key)), printable(full_category(key))
