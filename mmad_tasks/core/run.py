"""From a reply to its record. Live runs and offline scoring both come through here."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from mmad_tasks.boxes.formats import Size, overflows, to_original
from mmad_tasks.boxes.parsing import read_boxes
from mmad_tasks.boxes.iou import mask_iou
from mmad_tasks.questions.matching import match_option
from mmad_tasks.core.protocol import Protocol
from mmad_tasks.questions.question import Question

Box = tuple[float, float, float, float]  # xyxy in original pixels; x2 and y2 are exclusive.


@dataclass(frozen=True, kw_only=True)
class BoxQuery:
    """One image whose defects are to be boxed."""

    image: str
    references: tuple[str, ...] = ()
    size: Size
    sent_size: Size
    true_boxes: tuple[Box, ...]


@dataclass(frozen=True, kw_only=True)
class QuestionRecord(Question):
    reply: str | None
    cut_off: bool  # The reply reached the token limit.
    letter: str | None
    rule: str
    correct: bool


@dataclass(frozen=True, kw_only=True)
class BoxRecord(BoxQuery):
    reply: str | None
    cut_off: bool
    boxes: tuple[Box, ...]
    out_of_range: int  # How many of the boxes overflow the format.
    iou: float


Item = Question | BoxQuery
Record = QuestionRecord | BoxRecord


def score_question(question: Question, reply: str | None, cut_off: bool = False) -> QuestionRecord:
    """Read a reply. Given a record in place of a question, it reads that record afresh."""
    match = match_option(reply, question.options, cut_off=cut_off)
    verdict: dict[str, Any] = {
        "reply": reply,
        "cut_off": cut_off,
        "letter": match.letter,
        "rule": match.rule,
        "correct": match.letter == question.answer,
    }
    return QuestionRecord(**vars(question) | verdict)


def score_boxes(
    query: BoxQuery, reply: str | None, box_format: str, cut_off: bool = False
) -> BoxRecord:
    """Read a reply. Given a record in place of a query, it reads that record afresh."""
    written = read_boxes(reply)
    boxes = [tuple(to_original(box, box_format, query.sent_size, query.size)) for box in written]
    verdict: dict[str, Any] = {
        "reply": reply,
        "cut_off": cut_off,
        "boxes": tuple(boxes),
        "out_of_range": sum(overflows(box, box_format, query.sent_size) for box in written),
        "iou": mask_iou(boxes, query.true_boxes, *query.size),
    }
    return BoxRecord(**vars(query) | verdict)


def score(item: Item, reply: str | None, cut_off: bool, box_format: str | None) -> Record:
    if isinstance(item, Question):
        return score_question(item, reply, cut_off)
    assert box_format is not None
    return score_boxes(item, reply, box_format, cut_off)


@dataclass(frozen=True, kw_only=True)
class Model:
    """Who answered. No field holds a secret."""

    name: str
    backend: str = ""
    arguments: dict[str, Any] = field(default_factory=dict)
    revision: str | None = None  # A Hub commit, or a fingerprint of local files.


@dataclass(frozen=True, kw_only=True)
class RunInfo:
    """All that a run knows about itself, stored before its records."""

    task: str
    signature: str
    protocol: Protocol
    data_sha256: str | None = None  # Of the annotation file.
    settings: dict[str, str] = field(default_factory=dict)  # The MMAD_ variables that applied.
    box_format: str | None = None  # The one in effect, never "auto".
    model: Model
    interleaved: bool = True  # False if the back end got the images first.
    generation: dict[str, Any] = field(default_factory=dict)  # As it took effect.
    limit: int | None = None
    offset: int = 0
    date: str = ""  # When it ended, in ISO 8601 and UTC.
    versions: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Run:
    """One task's records: all QuestionRecords or all BoxRecords, as the protocol says."""

    info: RunInfo
    records: Sequence[Any]
