"""Placing runs among the published results of the same protocol and coverage."""

import csv
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib.resources import files

from mmad_tasks.command.report.entry import Entry
from mmad_tasks.dataset import pins
from mmad_tasks.runs.leaderboard import MAIN, standing
from mmad_tasks.runs.run import Run

# From a run's protocol and shots on the leaderboard to its `group` in the CSV files, and a title.
_GROUPS = {
    ("questions", MAIN, "1"): ("main", "Main track: one random reference, no added text"),
    ("questions", "zero", "0"): ("zero", "No reference image"),
    ("questions", "knowledge", "1"): ("knowledge", "One random reference and domain knowledge"),
    ("boxes", MAIN, "retrieved"): ("boxes", "One similar reference"),
}
_HUMANS = "human"


@dataclass(frozen=True)
class Row:
    scores: dict[str, float]  # The headline first.
    entry: Entry | None = None  # For a run on this page. The rest is for a published row.
    name: str = ""
    source: str = ""
    note: str = ""
    human: bool = False


@dataclass(frozen=True)
class Rankings:
    tables: dict[str, list[Row]]  # By title, the best first.
    left_out: list[tuple[Entry, list[str]]]  # With the reasons.


def rank(entries: Sequence[Entry]) -> Rankings:
    members, left_out = defaultdict(list), []
    for entry in entries:
        group, reasons = _group_of(entry)
        if group:
            members[group].append(entry)
        else:
            left_out.append((entry, reasons))
    return Rankings(
        {title: _ranking(name, runs) for (name, title), runs in members.items()}, left_out
    )


def _group_of(entry: Entry) -> tuple[tuple[str, str] | None, list[str]]:
    """The group that a run belongs in, if any, and else why there is none."""
    if entry.generated:
        return None, ["It is a demo on generated parts."]
    info, protocol = entry.run.info, entry.run.info.protocol
    pin = pins.PINS[entry.run.kind.annotations]
    if not info.shots_known:
        return None, ["The file's name does not say how many references it had."]
    # Published rows come from the official runners, so their files are judged like live runs.
    trusted = replace(info, origin="live")
    place = standing(
        Run(trusted, entry.run.records), pinned_data=info.data_sha256 in (pin.sha256, None)
    )
    # A group stands for one departure from the main track. An expert also counts as `knowledge`.
    alike = place.coverage == "full" and len(place.reasons) <= 1 and not protocol.expert
    group = _GROUPS.get((entry.kind, place.protocol, place.shots)) if alike else None
    return group, place.reasons or ["The published results have one similar reference."]


def _ranking(group: str, entries: Sequence[Entry]) -> list[Row]:
    table = files(__package__).joinpath(f"published_{entries[0].kind}.csv")
    rows = []
    for cells in csv.DictReader(table.read_text(encoding="utf-8").splitlines()):
        listed_in, name, source, note = map(cells.pop, ("group", "model", "source", "note"))
        if listed_in in (group, _HUMANS):
            scores = {metric: float(value) for metric, value in cells.items()}
            rows.append(Row(scores, name=name, source=source, note=note, human=listed_in != group))
    rows += [Row({name: e.scores[name] for name in rows[0].scores}, e) for e in entries]
    return sorted(rows, key=lambda row: -row.scores[entries[0].headline])
