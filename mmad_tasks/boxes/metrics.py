"""MMAD-BBox scores, from 0 to 1."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from statistics import fmean

from mmad_tasks.boxes.query import BoxRecord

OFFICIAL_IMAGES = 5_076
THRESHOLDS = (0.1, 0.2, 0.3, 0.5)


def overlap_metrics(records: Sequence[BoxRecord]) -> dict[str, float]:
    return {"mask_iou": fmean(record.iou for record in records)} | {
        f"acc@{threshold}": fmean(record.iou >= threshold for record in records)
        for threshold in THRESHOLDS
    }


def box_metrics(records: Sequence[BoxRecord]) -> dict[str, float]:
    boxes = sum(len(record.boxes) for record in records)
    return overlap_metrics(records) | {
        "no_box": fmean(not record.boxes for record in records),
        "out_of_range": sum(record.out_of_range for record in records) / max(1, boxes),
        "coverage": 100 * len(records) / OFFICIAL_IMAGES,
    }


def grouped(
    records: Sequence[BoxRecord], name_of_key: Callable[[str], str]
) -> dict[str, list[BoxRecord]]:
    groups = defaultdict(list)
    for record in records:
        groups[name_of_key(record.image)].append(record)
    return dict(sorted(groups.items()))
