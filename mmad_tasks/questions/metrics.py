"""Multiple-choice scores, in percent. An empty cell is NaN and is left out of every mean.

Scores are functions of counts with the shape (..., source, cell, 2), whose last axis is right and
asked. Any leading axes pass through, so that one call scores a whole bootstrap.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from statistics import fmean

import numpy as np
from more_itertools import map_reduce

from mmad_tasks.core.image_keys import full_category, in_table_order, source_of
from mmad_tasks.core.intervals import Tally
from mmad_tasks.questions.normality import shows_normal
from mmad_tasks.questions.question import (
    DISCRIMINATION,
    OFFICIAL_QUESTIONS,
    SUBTASKS,
    QuestionRecord,
)

DETECTION_METRICS = ("recall", "precision", "f1", "overkill", "miss")

# Discrimination has a cell for normal images and one for abnormal; the other subtasks have one.
_NORMAL, _ABNORMAL = 0, 1
_CELL = {subtask: n for n, subtask in enumerate(SUBTASKS, start=1)}

Verdict = tuple[QuestionRecord, float]  # A question, and its credit from 0 to 1.


def verdicts(
    records: Sequence[QuestionRecord], credit: Callable[[list[bool]], float] = all
) -> list[Verdict]:
    """One verdict a question: by default, right only if all its rotations are.

    A question that `--limit` cut in the middle of its rotations is left out.
    """
    rotations = defaultdict(list)
    for record in records:
        rotations[record.image, record.number].append(record)
    return [
        (asked[0], credit([record.correct for record in asked]))
        for asked in rotations.values()
        if len(asked) == asked[0].rotations
    ]


def tally(judged: Sequence[Verdict]) -> Tally:
    images = list(dict.fromkeys(record.image for record, _ in judged))
    sources = in_table_order(map(source_of, images))
    places = {key: (n, sources.index(source_of(key))) for n, key in enumerate(images)}
    cells = np.array([(*places[record.image], _cell(record)) for record, _ in judged], int)
    counts = np.zeros((len(images), len(sources), len(_CELL) + 1, 2))
    credits = np.array([(credit, 1) for _, credit in judged])
    np.add.at(counts, tuple(cells.reshape(-1, 3).T), credits.reshape(-1, 2))
    return Tally(sources, counts)


def mean(values: np.ndarray, axis: int) -> np.ndarray:
    """The mean of the values that are not empty."""
    return _ratio(np.nansum(values, axis), np.sum(~np.isnan(values), axis))


def source_scores(counts: np.ndarray) -> np.ndarray:
    """The source by subtask table. Discrimination is the mean of normal and abnormal accuracy."""
    cells = 100 * _ratio(counts[..., 0], counts[..., 1])
    return np.concatenate([mean(cells[..., :2], -1)[..., None], cells[..., 2:]], axis=-1)


def subtask_scores(counts: np.ndarray) -> np.ndarray:
    return mean(source_scores(counts), -2)


def headline(counts: np.ndarray) -> np.ndarray:
    return mean(subtask_scores(counts), -1)


def detection_scores(counts: np.ndarray) -> np.ndarray:
    """DETECTION_METRICS for each source. Abnormal is positive."""
    hits, abnormal = counts[..., _ABNORMAL, 0], counts[..., _ABNORMAL, 1]
    normal = counts[..., _NORMAL, 1]
    false_alarms = normal - counts[..., _NORMAL, 0]
    recall = _ratio(hits, abnormal)
    precision = _ratio(hits, hits + false_alarms)
    f1 = np.where(abnormal > 0, _ratio(2 * hits, abnormal + hits + false_alarms), np.nan)
    return 100 * np.stack([recall, precision, f1, _ratio(false_alarms, normal), 1 - recall], -1)


def source_table(counted: Tally) -> dict[str, list[float]]:
    """The seven subtasks and their average for each source, then the row `Average`."""
    cells = np.vstack([source_scores(counted.total), subtask_scores(counted.total)])
    rows = np.column_stack([cells, mean(cells, -1)])
    return dict(zip([*counted.sources, "Average"], rows.tolist(), strict=True))


def category_table(judged: Sequence[Verdict], counted: Tally) -> dict[str, list[float]]:
    """The seven subtasks and their average for each category. `counted` is the verdicts' tally."""
    images = list(dict.fromkeys(record.image for record, _ in judged))
    rows = map_reduce(range(len(images)), lambda n: full_category(images[n]))
    sums = {name: counted.by_image[rows[name]].sum(axis=0) for name in sorted(rows)}
    return {name: [*subtask_scores(x).tolist(), float(headline(x))] for name, x in sums.items()}


def question_metrics(records: Sequence[QuestionRecord], counts: np.ndarray) -> dict[str, float]:
    """`counts` is the total of the records' tally."""
    scores = {
        "accuracy": headline(counts),
        **dict(zip(SUBTASKS, subtask_scores(counts), strict=True)),
        "pooled_accuracy": headline(counts.sum(axis=0, keepdims=True)),
        **dict(zip(DETECTION_METRICS, mean(detection_scores(counts), 0), strict=True)),
        "no_answer": 100 * sum(record.letter is None for record in records) / len(records),
        "closest_match": 100 * sum(record.rule == "closest" for record in records) / len(records),
        "coverage": 100 * counts[..., 1].sum() / OFFICIAL_QUESTIONS,
    }
    if any(record.rotations > 1 for record in records):
        scores["rotation_mean"] = headline(tally(verdicts(records, fmean)).total)
    return {name: float(value) for name, value in scores.items()}


def _cell(record: QuestionRecord) -> int:
    normal = record.subtask == DISCRIMINATION and shows_normal(record)
    return _NORMAL if normal else _CELL[record.subtask]


def _ratio(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    return part / np.where(whole > 0, whole, np.nan)
