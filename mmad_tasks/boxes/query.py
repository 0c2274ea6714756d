"""One image whose defects are to be boxed, and how a reply about it is scored."""

import math
from dataclasses import dataclass
from typing import Any

from mmad_tasks.boxes.formats import overflows, to_original
from mmad_tasks.boxes.iou import mask_iou
from mmad_tasks.boxes.parsing import read_boxes
from mmad_tasks.core.kind import Record
from mmad_tasks.core.request import Item, Response, Size

Box = tuple[float, float, float, float]  # xyxy in original pixels; x2 and y2 are exclusive.

_MAX_SIDE = 100_000  # Pixels. The IoU holds a row of the image in memory.


@dataclass(frozen=True, kw_only=True)
class BoxQuery(Item):
    size: Size
    sent_size: Size
    seen_size: Size | None = None  # If the model's processor resized the image again.
    true_boxes: tuple[Box, ...]

    def __post_init__(self) -> None:
        if not all(
            0 < side <= _MAX_SIDE for side in self.size + self.sent_size + (self.seen_size or ())
        ):
            raise ValueError(f"size and sent_size must be from 1 to {_MAX_SIDE:,} pixels")
        if not all(math.isfinite(value) for box in self.true_boxes for value in box):
            raise ValueError("true_boxes must hold finite numbers")


@dataclass(frozen=True, kw_only=True)
class BoxRecord(BoxQuery, Record):
    boxes: tuple[Box, ...]
    out_of_range: int  # How many of the boxes overflow the format.
    iou: float

    @property
    def reading(self) -> tuple[Box, ...]:
        return self.boxes

    @property
    def credit(self) -> float:
        return self.iou


def score_boxes(query: BoxQuery, response: Response, box_format: str) -> BoxRecord:
    written = [] if response.failure else read_boxes(response.reply)
    frame = query.seen_size or query.sent_size
    boxes = [tuple(to_original(box, box_format, frame, query.size)) for box in written]
    verdict: dict[str, Any] = {
        "boxes": tuple(boxes),
        "out_of_range": sum(overflows(box, box_format, frame) for box in written),
        "iou": mask_iou(boxes, query.true_boxes, *query.size),
    }
    return BoxRecord(**vars(query) | vars(response) | verdict)
