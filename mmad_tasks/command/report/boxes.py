"""The figures that the page gives for a box run."""

from collections import Counter
from dataclasses import dataclass
from statistics import fmean

from mmad_tasks.boxes.iou import mask_iou
from mmad_tasks.boxes.metrics import THRESHOLDS, grouped, overlap_metrics
from mmad_tasks.boxes.query import BoxRecord
from mmad_tasks.command.report.entry import Entry
from mmad_tasks.core.image_keys import full_category, in_table_order, source_of

FOUND_FROM = max(THRESHOLDS)


@dataclass(frozen=True)
class BoxFigures:
    entry: Entry
    by_source: dict[str, list[float]]  # The mask IoU, then the accuracy at each threshold.
    categories: list[tuple[str, int, float]]  # Name, images and mask IoU; the weakest first.
    outcomes: list[tuple[str, int]]
    whole_image: float  # The mask IoU of one box around the whole image.


def analyse(entry: Entry) -> BoxFigures:
    records = entry.run.records
    sources = grouped(records, source_of)
    groups = {name: sources[name] for name in in_table_order(sources)} | {"All": list(records)}
    categories = [
        (name, len(group), overlap_metrics(group)["mask_iou"])
        for name, group in grouped(records, full_category).items()
    ]
    return BoxFigures(
        entry,
        by_source={name: list(overlap_metrics(group).values()) for name, group in groups.items()},
        categories=sorted(categories, key=lambda row: row[-1]),
        outcomes=Counter(map(outcome, records)).most_common(),
        whole_image=fmean(mask_iou([(0, 0, *r.size)], r.true_boxes, *r.size) for r in records),
    )


def outcome(record: BoxRecord) -> str:
    if not record.boxes:
        return "Cut off before a box" if record.cut_off else "No box"
    if record.iou == 0:
        return "No overlap"
    return f"IoU below {FOUND_FROM}" if record.iou < FOUND_FROM else f"IoU of {FOUND_FROM} or more"
