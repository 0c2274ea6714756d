"""Intervals and p-values. An image's questions go right or wrong together, so images are the unit.

Every score is a function of sums over images. A resample is then a row of weights, and all
resamples together are one matrix product.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

RESAMPLES = 2000
_SEED = 0
_AT_ONCE = 100  # Rows of weights in memory.

# From sums over images, with any leading axes, to scores along one last axis.
Scoring = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Tally:
    sources: list[str]
    by_image: np.ndarray  # Counts with one leading axis: the images, in order of appearance.

    @property
    def total(self) -> np.ndarray:
        return self.by_image.sum(axis=0)


@dataclass(frozen=True)
class Difference:
    """One score of two runs on the same items. An empty score has NaN throughout."""

    a: float
    b: float
    difference: float  # B minus A.
    ci95: tuple[float, float]
    p_value: float


def interval(by_image: np.ndarray, scores: Scoring) -> tuple[float, float]:
    """The first score's 95% interval, from a seeded percentile bootstrap over images."""
    return _middle(scores(_resampled(by_image))[:, 0])


def paired(a: np.ndarray, b: np.ndarray, scores: Scoring) -> list[Difference]:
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
