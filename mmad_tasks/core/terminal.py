"""Text for a terminal."""

import math
from collections.abc import Iterable, Sequence

from tabulate import tabulate


def printable(text: str) -> str:
    """One line of text that cannot steer a terminal."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def number(value: float, decimals: int = 2) -> str:
    return "-" if math.isnan(value) else f"{value:.{decimals}f}"


def listed(scores: dict[str, float], names: Iterable[str], decimals: int) -> str:
    return ", ".join(f"{name} {number(scores[name], decimals)}" for name in names)


def text_table(headers: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    cells = [list(map(printable, row)) for row in rows]
    align = ["left"] + ["right"] * (len(headers) - 1)
    return tabulate(cells, headers, disable_numparse=True, colalign=align)
