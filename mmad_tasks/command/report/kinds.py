"""What the page needs from each kind of task. The rest is in the template of the kind's name."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from mmad_tasks.command.report import boxes, questions
from mmad_tasks.runs.run import Run


@dataclass(frozen=True)
class Part:
    title: str
    best: int  # The best possible score.
    pass_mark: float  # A lower credit is a failure.
    figures: Callable[[Run], object]  # For its template.
    replies: Callable[[Run], list[list[Any]]]  # The records of each unit in `run.counted`.
    facets: Callable[[Any], tuple[str, str, str]]  # A record's subtask, outcome and rule.
    # To draw on its query: styles and paths.
    outlines: Callable[[Any], tuple[tuple[str, str], ...]] = lambda _: ()


PARTS = {
    "questions": Part(
        "Multiple choice", 100, 1, questions.figures, questions.replies, questions.facets
    ),
    "boxes": Part(
        "Boxes", 1, boxes.FOUND_FROM, boxes.figures, boxes.replies, boxes.facets, boxes.outlines
    ),
}
