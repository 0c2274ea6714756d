"""How a result is listed: its row on the leaderboard, and its block in a model card."""

import math
import re

import yaml

from mmad_tasks.benchmark.leaderboard import MAIN
from mmad_tasks.benchmark.questions import DISCRIMINATION, SUBTASKS
from mmad_tasks.benchmark.summary import number, printable
from mmad_tasks.command.submit.entry import Entry
from mmad_tasks.data import pins

_ABSENT = "—"
_EVIDENCE = "[Source](FILL-IN-LINK)"
# An underscore inside a word is plain text, and common in names.
_MARKUP = re.compile(r"[\\`*~$&<>\[\]|]|(?<![^\W_])_|_(?![^\W_])")


def markdown_text(text: object) -> str:
    """One line that shows as it is. Entities, since the site splits a cell even at `\\|`."""
    return _MARKUP.sub(lambda mark: f"&#{ord(mark[0])};", printable(str(text)))


def table_row(entry: Entry) -> str:
    """11 cells for the main table, or 16 for the additional one."""
    standing = entry.standing
    scores = [entry.scores[subtask] for subtask in SUBTASKS]
    cells = [
        markdown_text(entry.name),
        markdown_text(entry.scale) or _ABSENT,
        *(_ABSENT if math.isnan(score) else number(score) for score in scores),
    ]
    if standing.protocol == MAIN:
        cells += [number(entry.scores["accuracy"]), _EVIDENCE]
    else:
        tasks = _tasks(entry)
        cells += [
            number(entry.scores["accuracy"]) + ("" if tasks == "seven tasks" else f" ({tasks})"),
            standing.protocol,
            standing.shots,
            f"{_extent(entry)} · {tasks}",
            standing.coverage,
            _model_type(entry),
            " ".join([_EVIDENCE, *map(markdown_text, standing.reasons)]),
        ]
    return f"| {' | '.join(cells)} |"


def model_index(entry: Entry) -> str:
    """The `model-index` block for the front matter of a Hugging Face model card."""
    dataset = {
        "type": pins.HUB_REPO,
        "name": "MMAD-BBox" if entry.asks_boxes else "MMAD",
        "config": entry.run.info.task,
    }
    if entry.standing.reasons:  # The card shows the name, and a departure must not pass unseen.
        dataset["name"] += f" ({' '.join(entry.standing.reasons)})"
    if entry.pin and not entry.asks_boxes:  # The box manifest is not on the Hub.
        dataset["revision"] = entry.pin.revision
    result = {
        "task": {"type": "object-detection" if entry.asks_boxes else "visual-question-answering"},
        "dataset": dataset,
        "metrics": [
            {"type": name, "value": round(value, 4 if entry.asks_boxes else 2)}
            for name, value in entry.scores.items()
            if not math.isnan(value)
        ],
    }
    block = {"model-index": [{"name": entry.name, "results": [result]}]}
    return yaml.safe_dump(block, sort_keys=False, allow_unicode=True)


def _tasks(entry: Entry) -> str:
    present = [subtask for subtask in SUBTASKS if not math.isnan(entry.scores[subtask])]
    if present == [DISCRIMINATION]:
        return "binary"
    return {1: "1 task", 7: "seven tasks"}.get(len(present), f"{len(present)} tasks")


def _extent(entry: Entry) -> str:
    if entry.pin and entry.standing.coverage == "full":
        return "Full MMAD"
    return f"{entry.standing.images:,} images / {entry.standing.questions:,} questions"


def _model_type(entry: Entry) -> str:
    if entry.run.info.protocol.expert:
        return "Pipeline / undisclosed"
    return "General-purpose" if entry.trained_on == "none" else "Industrial-trained"
