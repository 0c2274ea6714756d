"""Which box format a model speaks, from replies about generated images with a glaring defect."""

from collections.abc import Sequence
from statistics import fmean

from mmad_tasks.boxes.formats import FORMATS
from mmad_tasks.boxes.query import BoxRecord, score_boxes

# On the probe's images, a perfect box read in a wrong format scores far below this.
FITS_FROM = 0.4
# An imprecise model still shows its format if that fits several times better than any other.
_LOOSE_FIT, _LOOSE_LEAD = 0.2, 4
_CLEAR_LEAD = 4 / 3


def format_fits(records: Sequence[BoxRecord]) -> dict[str, float]:
    """The mean IoU under each format. For the probe only: a score never picks its own format."""
    return {name: fmean(score_boxes(r, r, name).iou for r in records) for name in FORMATS}


def fitting_formats(fits: dict[str, float]) -> list[str]:
    """The best format and any that come close to it, or none if the boxes show nothing."""
    ranked = sorted(fits, key=lambda name: -fits[name])
    best = fits[ranked[0]]
    # Named coordinates read the same in either order of axes, so a tie is no rival.
    rival = max((fit for fit in fits.values() if fit != best), default=0)
    if best < FITS_FROM and (best < _LOOSE_FIT or best < _LOOSE_LEAD * rival):
        return []
    return [name for name in ranked if _CLEAR_LEAD * fits[name] > best]


def fitting_format(fits: dict[str, float]) -> str | None:
    """The format that the boxes clearly show."""
    fitting = fitting_formats(fits)
    return fitting[0] if fitting and fits[fitting[0]] == fits[fitting[-1]] else None
