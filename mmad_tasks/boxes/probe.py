"""Which box format a model speaks, from replies about generated images with a glaring defect."""

from collections.abc import Sequence
from statistics import fmean

from mmad_tasks.boxes.formats import FORMATS
from mmad_tasks.boxes.query import BoxRecord, score_boxes

# On the probe's images a perfect box read in a wrong format scores far below this.
_FITS_FROM = 0.4


def format_fits(records: Sequence[BoxRecord]) -> dict[str, float]:
    """The mean IoU under each format. For the probe only: a score never picks its own format."""
    return {name: fmean(score_boxes(r, r, name).iou for r in records) for name in FORMATS}


def fitting_format(fits: dict[str, float]) -> str | None:
    best = max(fits, key=fits.__getitem__)
    return best if fits[best] >= _FITS_FROM else None
