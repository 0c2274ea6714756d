"""MMAD and MMAD-BBox for lmms-eval. These three functions need neither lmms-eval nor torch."""

from mmad_tasks.boxes.iou import mask_iou
from mmad_tasks.boxes.parsing import parse_boxes
from mmad_tasks.questions.matching import match_option

__all__ = ["mask_iou", "match_option", "parse_boxes"]
