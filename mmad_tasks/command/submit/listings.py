"""How a result is listed: its row on the leaderboard, and its block in a model card."""

import math

import yaml

from mmad_tasks.command.markdown import markdown_text
from mmad_tasks.command.submit.submission import Contents, Submission
from mmad_tasks.core.terminal import number
from mmad_tasks.dataset import pins
from mmad_tasks.questions.question import DISCRIMINATION, SUBTASKS
from mmad_tasks.runs.leaderboard import MAIN

_ABSENT = "—"
_EVIDENCE = "[Source](FILL-IN-LINK)"


def table_row(submission: Submission) -> str:
    """11 cells for the main table, or 16 for the additional one."""
    standing = submission.standing
    scores = [submission.run.metrics[subtask] for subtask in SUBTASKS]
    accuracy = number(submission.run.metrics["accuracy"])
    cells = [
        markdown_text(submission.name),
        markdown_text(submission.scale) or _ABSENT,
        *(_ABSENT if math.isnan(score) else number(score) for score in scores),
    ]
    if standing.protocol == MAIN:
        cells += [accuracy, _EVIDENCE]
    else:
        tasks = _tasks(submission)
        cells += [
            accuracy + ("" if tasks == "seven tasks" else f" ({tasks})"),
            standing.protocol,
            standing.shots,
            f"{_extent(submission)} · {tasks}",
            standing.coverage,
            _model_type(submission),
            " ".join([_EVIDENCE, *map(markdown_text, standing.reasons)]),
        ]
    return f"| {' | '.join(cells)} |"


def model_index(submission: Submission, contents: Contents) -> str:
    """The `model-index` block for the front matter of a Hugging Face model card."""
    run = submission.run
    dataset = {"type": pins.HUB_REPO, "name": contents.benchmark, "config": run.info.task}
    if reasons := submission.standing.reasons:  # A departure must not pass unseen on the card.
        dataset["name"] += f" ({' '.join(reasons)})"
    if contents.hub_revision:
        dataset["revision"] = contents.hub_revision
    result = {
        "task": {"type": contents.hub_task},
        "dataset": dataset,
        "metrics": [
            {"type": name, "value": round(value, run.kind.decimals)}
            for name, value in run.metrics.items()
            if not math.isnan(value)
        ],
    }
    block = {"model-index": [{"name": submission.name, "results": [result]}]}
    return yaml.safe_dump(block, sort_keys=False, allow_unicode=True)


def _tasks(submission: Submission) -> str:
    present = [subtask for subtask in SUBTASKS if not math.isnan(submission.run.metrics[subtask])]
    if present == [DISCRIMINATION]:
        return "binary"
    return {1: "1 task", 7: "seven tasks"}.get(len(present), f"{len(present)} tasks")


def _extent(submission: Submission) -> str:
    if submission.pin and submission.standing.coverage == "full":
        return "Full MMAD"
    return f"{submission.standing.images:,} images / {submission.standing.units:,} questions"


def _model_type(submission: Submission) -> str:
    if submission.run.info.protocol.expert:
        return "Pipeline / undisclosed"
    return "General-purpose" if submission.trained_on == "none" else "Industrial-trained"
