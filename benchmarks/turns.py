"""Timing two sides in short turns, since a machine's speed can change by half within a minute."""

from collections.abc import Callable
from time import perf_counter
from typing import Any

import numpy as np


def timed(work: Callable[..., Any], *arguments: Any) -> tuple[float, Any]:
    start = perf_counter()
    result = work(*arguments)
    return perf_counter() - start, result


def speed_up(ours: list[float], baseline: list[float]) -> str:
    """From each turn's seconds. The spread is that of the middle half of the turns."""
    low, median, high = np.percentile(np.divide(baseline, ours), [25, 50, 75])
    return (
        f"{sum(baseline) / sum(ours):.2f}x in all ({sum(ours):.3g} s against {sum(baseline):.3g}); "
        f"median of {len(ours)} turns {median:.2f}x, spread {low:.2f} to {high:.2f}"
    )
