"""Filling the templates. Every value that they print passes through `_as_text`."""

from importlib.metadata import version
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from more_itertools import first, map_reduce

from mmad_tasks import secrets
from mmad_tasks.boxes.metrics import THRESHOLDS
from mmad_tasks.command.report import boxes, gallery, published, questions
from mmad_tasks.command.report.entry import Entry
from mmad_tasks.core.terminal import number, printable
from mmad_tasks.core.writing import write_whole
from mmad_tasks.dataset import pins
from mmad_tasks.errors import log
from mmad_tasks.questions.metrics import DETECTION_METRICS
from mmad_tasks.questions.question import SHORT_NAMES
from mmad_tasks.runs.run import Run

# The gallery's limits keep the page under 15 MB: 160 cards, each with two pictures of at most
# 32 kB once encoded, and texts and outlines of under 25 kB.
CARDS = 160
TEXT_CHARACTERS = 900


def write_report(runs: list[Run], output: Path) -> None:
    secrets.remember([run.info.model.arguments for run in runs])
    entries = [Entry(n, run) for n, run in enumerate(runs, start=1)]
    by_kind = map_reduce(entries, lambda entry: entry.kind)
    scored = [entry for entry in entries if entry.run.kind.is_a_score]
    cards = max(1, CARDS // max(1, len(scored)))
    samples = [gallery.sample(entry, cards) for entry in scored]
    for sample in samples:
        if reason := first(sample.pictures.missing.values(), ""):
            lines = "\n".join(map(printable, reason.split("\n")))
            log.info("The gallery of run %d lacks images. %s", sample.entry.number, lines)
    page = (
        _environment()
        .get_template("page.html")
        .render(
            entries=entries,
            question_runs=[questions.analyse(entry) for entry in by_kind.get("questions", [])],
            box_runs=[boxes.analyse(entry) for entry in by_kind.get("boxes", [])],
            question_rankings=published.rank(by_kind.get("questions", [])),
            box_rankings=published.rank(by_kind.get("boxes", [])),
            samples=samples,
        )
    )
    write_whole(output, page)


def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        finalize=_as_text,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"number": number, "thousands": "{:,}".format}
    environment.globals |= {
        "SUBTASKS": SHORT_NAMES,
        "DETECTION_METRICS": DETECTION_METRICS,
        "ACCURACIES": [f"acc@{threshold}" for threshold in THRESHOLDS],
        "FOUND_FROM": boxes.FOUND_FROM,
        "LICENCE": pins.LICENCE,
        "VERSION": version("mmad-tasks"),
    }
    return environment


def _as_text(value: object) -> object:
    """Text of bounded length, with keys hidden and control characters spelt out."""
    if not isinstance(value, str) or isinstance(value, Markup):
        return value
    # The first cut saves time. It leaves a margin, so that no key is cut before it is found.
    text = secrets.redact(_shortened(value, 4 * TEXT_CHARACTERS))
    lines = text.replace("\r\n", "\n").expandtabs(4).split("\n")
    return _shortened("\n".join(map(printable, lines)), TEXT_CHARACTERS)


def _shortened(text: str, limit: int) -> str:
    """Both ends stay, since a long reply gives its answer last."""
    return text if len(text) <= limit else f"{text[: limit // 2]} […] {text[-limit // 2 :]}"
