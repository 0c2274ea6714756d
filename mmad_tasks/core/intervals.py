"""Intervals and p-values. An image's questions go right or wrong together, so images are the unit.

Every score is a function of sums over images. A resample is then a row of weights, and all
resamples together are one matrix product.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from mmad_tasks.benchmark import box_metrics, metrics
from mmad_tasks.core.image_keys import in_table_order, source_of
from mmad_tasks.core.run import BoxRecord, Run, score_boxes

RESAMPLES = 2000
_SEED = 0
_AT_ONCE = 100  # Rows of weights in memory.

# From sums over images, with any leading axes, to scores along one last axis.
Scores = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Difference:
    """One score of two runs on the same items. An empty score has NaN throughout."""

    a: float
    b: float
    difference: float  # B minus A.
    ci95: tuple[float, float]
    p_value: float


def ci95(run: Run) -> tuple[float, float]:
    """The headline's 95% interval, from a seeded percentile bootstrap over images."""
    records = sorted(run.records, key=lambda record: record.image)  # So that order cannot matter.
    if run.info.protocol.dataset == "probe":
        fits = box_metrics.format_fits(records)
        best = max(fits, key=fits.__getitem__)
        records = [score_boxes(record, record.reply, best) for record in records]
    if run.info.protocol.asks == "boxes":
        return interval(box_tally(records).by_image, lambda counts: box_scores(counts)[..., 0])
    return interval(metrics.tally(metrics.verdicts(records)).by_image, metrics.headline)


def interval(
    by_image: np.ndarray, score: Callable[[np.ndarray], np.ndarray]
) -> tuple[float, float]:
    return _middle(score(_resampled(by_image)))


def paired(a: np.ndarray, b: np.ndarray, scores: Scores) -> list[Difference]:
    """Each score's difference between two tallies that have the same items in the same order.

    The interval resamples images, alike for both. The two-sided p-value is a permutation test's:
    if the models are equal, swapping their results on any of the images changes nothing.
    """
    total_a, total_b = a.sum(axis=0), b.sum(axis=0)
    score_a, score_b = scores(total_a), scores(total_b)
    observed = score_b - score_a
    # Resampled as A and its change to B, whose many zeros cost nothing.
    both = scores(_resampled(np.stack([a, b - a], axis=1)).cumsum(axis=1))
    moved = _weighted_sums(b - a, lambda rng, n: rng.integers(2, size=(_AT_ONCE, n), dtype=bool))
    swapped = scores(total_b - moved) - scores(total_a + moved)
    as_large = np.sum(np.abs(swapped) >= np.abs(observed) - 1e-9, axis=0)  # Rounding hides ties.
    p_values = np.where(np.isnan(observed), np.nan, (as_large + 1) / (RESAMPLES + 1))
    return [
        Difference(
            float(score_a[n]),
            float(score_b[n]),
            float(observed[n]),
            _middle(both[:, 1, n] - both[:, 0, n]),
            float(p_values[n]),
        )
        for n in range(len(observed))
    ]


def question_scores(counts: np.ndarray) -> np.ndarray:
    """The headline, then each subtask's score, then each source's."""
    by_source = metrics.mean(metrics.source_scores(counts), -1)
    parts = [metrics.headline(counts)[..., None], metrics.subtask_scores(counts), by_source]
    return np.concatenate(parts, axis=-1)


def box_tally(records: Sequence[BoxRecord]) -> metrics.Tally:
    """Counts with the shape (image, source, 2), whose last axis is IoU and images."""
    sources = in_table_order(source_of(record.image) for record in records)
    counts = np.zeros((len(records), len(sources), 2))
    for n, record in enumerate(records):
        counts[n, sources.index(source_of(record.image))] = record.iou, 1
    return metrics.Tally(sources, counts)


def box_scores(counts: np.ndarray) -> np.ndarray:
    """The mean IoU of all images, then that of each source."""
    counts = np.concatenate([counts.sum(axis=-2, keepdims=True), counts], axis=-2)
    with np.errstate(invalid="ignore"):  # A resample may miss a small source.
        return counts[..., 0] / counts[..., 1]


def _resampled(by_image: np.ndarray) -> np.ndarray:
    def times_drawn(rng: np.random.Generator, n: int) -> np.ndarray:
        draws = rng.integers(n, size=(_AT_ONCE, n))
        return np.array([np.bincount(row, minlength=n) for row in draws])

    return _weighted_sums(by_image, times_drawn)


def _weighted_sums(
    by_image: np.ndarray, weights: Callable[[np.random.Generator, int], np.ndarray]
) -> np.ndarray:
    rng = np.random.default_rng(_SEED)
    used = by_image.any(axis=0)
    values = by_image[:, used]
    batches = (weights(rng, len(values)).astype(float) for _ in range(RESAMPLES // _AT_ONCE))
    sums = np.zeros((RESAMPLES, *used.shape))
    sums[:, used] = np.concatenate([batch @ values for batch in batches])
    return sums


def _middle(values: np.ndarray) -> tuple[float, float]:
    if np.isnan(values).all():
        return math.nan, math.nan
    low, high = np.nanpercentile(values, [2.5, 97.5])
    return float(low), float(high)
