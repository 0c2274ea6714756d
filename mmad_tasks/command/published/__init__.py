"""The published results, and which of them a run can be compared with."""

import csv
from dataclasses import dataclass, replace
from importlib.resources import files

from mmad_tasks.dataset import pins
from mmad_tasks.runs.leaderboard import MAIN, standing
from mmad_tasks.runs.run import Run

_HUMANS = "human"


@dataclass(frozen=True)
class Row:
    name: str
    scores: dict[str, float]  # The headline first.
    source: str
    note: str
    human: bool


@dataclass(frozen=True)
class Group:
    """The results that were published for one protocol."""

    file: str
    name: str  # In the file's column `group`.
    title: str

    def results(self) -> list[Row]:
        table = files(__package__).joinpath(self.file).read_text(encoding="utf-8")
        results = []
        for cells in csv.DictReader(table.splitlines()):
            group, name, source, note = map(cells.pop, ("group", "model", "source", "note"))
            if group in (self.name, _HUMANS):
                scores = {metric: float(value) for metric, value in cells.items()}
                results.append(Row(name, scores, source, note, human=group == _HUMANS))
        return results


# By a run's kind, and its protocol and shots on the leaderboard.
_GROUPS = {
    ("questions", MAIN, "1"): Group("questions.csv", "main", "one random reference (main track)"),
    ("questions", "zero", "0"): Group("questions.csv", "zero", "no reference"),
    ("questions", "knowledge", "1"): Group(
        "questions.csv", "knowledge", "one random reference and domain knowledge"
    ),
    ("boxes", MAIN, "retrieved"): Group("boxes.csv", "boxes", "one similar reference"),
}


def group_of(run: Run) -> tuple[Group | None, str]:
    """The results that a run can be compared with, or else why there are none."""
    info = run.info
    if info.protocol.generated:
        return None, "It is a demo on generated parts."
    if not info.shots_known:
        return None, "The file's name does not say how many references it had."
    sha256 = info.data_sha256
    pinned = not sha256 or bool(pins.official_release(run.kind.annotations, sha256))
    # Published rows come from the official runners, so their files are judged like live runs.
    judged = run if info.is_live else replace(run, info=replace(info, origin="live"))
    place = standing(judged, pinned_data=pinned)
    # A group stands for one departure from the main track. An expert also counts as `knowledge`.
    alike = place.coverage == "full" and len(place.reasons) <= 1 and not info.protocol.expert
    if not (alike and (group := _GROUPS.get((run.kind.name, place.protocol, place.shots)))):
        return None, " ".join(place.reasons) or "The published results have one similar reference."
    if run.failures and info.is_live:
        return None, "It is unfinished: run the same command again to ask the failed requests."
    return group, ""
