"""What the page shows of a box run."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from mmad_tasks.boxes.iou import mask_iou
from mmad_tasks.boxes.metrics import THRESHOLDS
from mmad_tasks.boxes.query import Box, BoxRecord
from mmad_tasks.runs.run import Run

FOUND_FROM = max(THRESHOLDS)
_BOXES_DRAWN = 100  # A model that repeats itself can write thousands.


@dataclass(frozen=True)
class Figures:
    outcomes: list[tuple[str, int]]
    whole_image: float  # The mask IoU of one box around the whole image.


def figures(run: Run) -> Figures:
    return Figures(
        outcomes=Counter(map(_outcome, run.records)).most_common(),
        whole_image=fmean(mask_iou([(0, 0, *r.size)], r.true_boxes, *r.size) for r in run.records),
    )


def replies(run: Run) -> list[list[BoxRecord]]:
    return [[record] for record, _ in run.counted.values()]


def facets(record: BoxRecord) -> tuple[str, str, str]:
    return "", _outcome(record), ""


def outlines(record: BoxRecord) -> tuple[tuple[str, str], ...]:
    """SVG paths around the true and the predicted boxes, in the query's original pixels."""

    def path(boxes: Sequence[Box]) -> str:
        corners = (_clipped(box, record) for box in boxes[:_BOXES_DRAWN])
        return "".join(f"M{x1} {y1}H{x2}V{y2}H{x1}Z" for x1, y1, x2, y2 in corners)

    return ("true", path(record.true_boxes)), ("predicted", path(record.boxes))


def outside(record: BoxRecord) -> int:
    """How many of the predicted boxes lie wholly outside the image."""
    width, height = record.size
    return sum(
        max(x1, x2) < 0 or max(y1, y2) < 0 or min(x1, x2) >= width or min(y1, y2) >= height
        for x1, y1, x2, y2 in record.boxes
    )


def _outcome(record: BoxRecord) -> str:
    if record.failure:
        return "Request failed"
    if not record.boxes:
        return "Cut off before a box" if record.cut_off else "No box"
    if record.iou == 0:
        return "Outside the image" if outside(record) == len(record.boxes) else "No overlap"
    return f"IoU below {FOUND_FROM}" if record.iou < FOUND_FROM else f"IoU of {FOUND_FROM} or more"


def _clipped(box: Box, record: BoxRecord) -> list[int]:
    return [round(min(max(x, 0), side)) for x, side in zip(box, record.size * 2, strict=True)]
