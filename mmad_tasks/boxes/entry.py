"""An image's entry in mmad_bbox.json."""

from pydantic import FiniteFloat, PositiveInt, ValidationInfo, model_validator

from mmad_tasks.dataset.annotations import Entry

_OVERHANG = 0.02  # Of a side. Labelling tools let a box slip a little past the edge.


class BoxEntry(Entry):
    width: PositiveInt
    height: PositiveInt
    gt_boxes: list[tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat]]

    @model_validator(mode="after")
    def _in_pixels(self, info: ValidationInfo) -> "BoxEntry":
        """Boxes in another convention would give every model a plausible low score."""
        if info.context and info.context["official"]:  # The benchmark is scored as published.
            return self
        for n, box in enumerate(self.gt_boxes):
            if fault := self._fault(*box):
                raise ValueError(
                    f"gt_boxes.{n}: [{', '.join(f'{x:g}' for x in box)}] {fault}. A true box is "
                    "[x1, y1, x2, y2] in pixels of the original image"
                )
        return self

    def _fault(self, x1: float, y1: float, x2: float, y2: float) -> str | None:
        # Among boxes in pixels, [0, 0, 1, 1] is a speck in the corner.
        if max(x1, y1, x2, y2) <= 1 and max(map(max, self.gt_boxes)) <= 1:
            return "looks like shares of the image, from 0 to 1"
        if x2 <= x1 or y2 <= y1:
            return "does not end after it starts, as happens with COCO's [x, y, width, height]"
        if max(-x1 / self.width, -y1 / self.height, x2 / self.width - 1, y2 / self.height - 1) > (
            _OVERHANG
        ):
            return f"reaches outside the {self.width}x{self.height} image"
        return None
