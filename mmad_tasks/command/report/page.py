"""Filling the templates. Every value that they print passes through `_as_text`."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, cached_property
from importlib.metadata import version
from typing import Any, NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from more_itertools import interleave_longest, map_reduce

from mmad_tasks import secrets
from mmad_tasks.command.naming import METRIC_NAMES, differences, run_names
from mmad_tasks.command.report import boxes
from mmad_tasks.command.report.pictures import PictureFile, Pictures
from mmad_tasks.command.report.shown import APART, WRONG, Case, Facets, Pair, Shown, rankings
from mmad_tasks.core.image_keys import stable_rank
from mmad_tasks.core.request import Size
from mmad_tasks.core.terminal import number, printable
from mmad_tasks.dataset import pins
from mmad_tasks.questions.matching import RULES
from mmad_tasks.questions.metrics import DETECTION_METRICS
from mmad_tasks.runs.run import Run

_TURNS = ("run", "category", "subtask")


class Figure(NamedTuple):
    file: PictureFile
    caption: str
    size: Size | None  # None if the picture cannot be had.
    outlines: tuple[tuple[str, str], ...]


class Page:
    """If it is `served`, it lists every case, and fetches its cards and pictures when needed."""

    def __init__(self, runs: Sequence[Run], served: bool) -> None:
        # A table leaves the probes out, so they must not change the other runs' names.
        as_in_table = iter(run_names([run.info for run in runs if run.kind.is_a_score]))
        named = zip(runs, run_names([run.info for run in runs]), strict=True)
        names = [next(as_in_table) if run.kind.is_a_score else name for run, name in named]
        self.runs = [Shown(n + 1, names[n], run) for n, run in enumerate(runs)]
        scored = [shown for shown in self.runs if shown.run.kind.is_a_score]
        self.by_kind = map_reduce(scored, lambda shown: shown.run.kind.name)
        self.pairs = [Pair(first, b) for first, *others in self.by_kind.values() for b in others]
        self.served, self.pictures = served, Pictures()
        self._lists: list[Shown | Pair] = [*scored, *self.pairs]
        self._templates = _environment(self)

    @cached_property
    def cells(self) -> dict[Facets, list[Case]]:
        """In an order that lets the runs, the categories and so on take turns."""
        cases = [case for each in self._lists for case in each.cases.values()]
        wrong = [case for case in cases if case.facets.verdict == WRONG]
        # Images with many failures come first: each gives many cards for the bytes of one picture.
        failures = Counter(case.image for case in wrong)
        rank = cache(lambda image: (-failures[image], stable_rank(image)))
        listed = sorted(cases if self.served else wrong, key=lambda case: rank(case.image))
        cells = map_reduce(listed, lambda case: case.facets)
        largest_first = sorted(cells, key=lambda cell: -len(cells[cell]))
        return {cell: cells[cell] for cell in _spread(largest_first, _TURNS)}

    @cached_property
    def cell_numbers(self) -> dict[Facets, int]:
        return {cell: n for n, cell in enumerate(self.cells)}

    @cached_property
    def index(self) -> dict[str, Any]:
        """For the script: each facet's values and their names, and each cell's values and count."""
        names = {"subtask": METRIC_NAMES, "rule": RULES}
        values = {x: sorted({getattr(cell, x) for cell in self.cells}) for x in Facets._fields}
        numbers = [{value: n for n, value in enumerate(listed)} for listed in values.values()]
        return {
            "facets": list(values),
            "values": list(values.values()),
            "names": {facet: names.get(facet, {}) for facet in values},
            "cells": [
                [*map(dict.__getitem__, numbers, cell), len(cases)]
                for cell, cases in self.cells.items()
            ],
            "served": self.served,
        }

    def cases(self, wanted: dict[str, str]) -> Iterator[Case]:
        """The case whose id is `open`, or else those with these facets, from each cell in turn."""
        if "open" in wanted:
            return (x for cases in self.cells.values() for x in cases if x.id == wanted["open"])
        cells = (cell for cell in self.cells if wanted.items() <= cell._asdict().items())
        return interleave_longest(*(self.cells[cell] for cell in cells))

    def parts(self, **gallery: Any) -> Iterator[str]:
        """The page, piece by piece, so that a browser can show its top before the rest is known."""
        defaults = {"cards": [], "embedded": {}, "licensed": [], "lacking": 0}
        return self._templates.get_template("page.html").generate(defaults | gallery)

    def card(self, case: Case) -> Markup:
        template = self._templates.get_template("card.html")
        return Markup(template.render(case=case, figures=self._figures(case)))

    def files(self, case: Case) -> set[PictureFile]:
        sides = (self.pictures.files(shown.run.info, records[0]) for shown, records in case.sides)
        return set().union(*sides)

    def _figures(self, case: Case) -> list[Figure]:
        """What both runs of a disagreement saw is shown once."""
        seen = []
        for shown, (record, *_) in case.sides:
            for n, file in enumerate(self.pictures.files(shown.run.info, record)):
                caption = f"Reference {n}" if record.references[1:] else "Reference"
                caption = "Expert's marks" if file.picture.marks else caption if n else "Query"
                outlines = () if n else shown.part.outlines(record)
                size = self.pictures.size(file)
                seen.append((n, shown.number, Figure(file, caption, size, outlines)))
        times = Counter(figure for *_, figure in seen)
        figures = (
            x if times[x] == len(case.sides) else x._replace(caption=f"{x.caption}, run {run}")
            for _, run, x in sorted(seen, key=lambda entry: entry[0])
        )
        return list(dict.fromkeys(figures))


def _spread(cells: Sequence[Facets], facets: Sequence[str]) -> Iterable[Facets]:
    """Each value of the first facet in turn, within it each value of the next, and so on."""
    if not facets:
        return cells
    groups = map_reduce(cells, lambda cell: getattr(cell, facets[0]))
    return interleave_longest(*(_spread(group, facets[1:]) for group in groups.values()))


def _environment(page: Page) -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        finalize=_as_text,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.filters |= {
        "number": number,
        "thousands": "{:,}".format,
        "printable": printable,
        "differences": differences,
        "rankings": rankings,
        "outside": boxes.outside,
    }
    environment.globals |= {
        "page": page,
        "METRICS": METRIC_NAMES,
        "RULES": RULES,
        "DETECTION_METRICS": DETECTION_METRICS,
        "APART": APART,
        "LICENCE": pins.LICENCE,
        "VERSION": version("mmad-tasks"),
    }
    return environment


def _as_text(value: object) -> object:
    """Text with keys hidden and control characters spelt out."""
    if not isinstance(value, str) or isinstance(value, Markup):
        return value
    lines = secrets.redact(value).replace("\r\n", "\n").expandtabs(4).split("\n")
    return "\n".join(line if line.isprintable() else printable(line) for line in lines)
