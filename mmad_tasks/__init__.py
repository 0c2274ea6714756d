"""MMAD and MMAD-BBox for lmms-eval. These three functions need neither lmms-eval nor torch."""

from mmad_tasks.benchmark.box_parsing import parse_boxes
from mmad_tasks.benchmark.iou import mask_iou
from mmad_tasks.benchmark.matching import match_option

__all__ = ["mask_iou", "match_option", "parse_boxes"]
