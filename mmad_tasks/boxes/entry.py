"""An image's entry in mmad_bbox.json."""

from pydantic import FiniteFloat, PositiveInt

from mmad_tasks.dataset.annotations import Entry


class BoxEntry(Entry):
    width: PositiveInt
    height: PositiveInt
    gt_boxes: list[tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat]]
