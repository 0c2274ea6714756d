"""The three Python functions, against the plain code that does their job elsewhere."""

import difflib
import json
import random
import re
import timeit
import tracemalloc
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np

from mmad_tasks import mask_iou, match_option, parse_boxes

OPTIONS = {"A": "A deep scratch.", "B": "A small dent.", "C": "Rust.", "D": "A missing screw."}
REASONING = "The surface is even and the edges match the normal sample closely. "


def filled_iou(predicted: Sequence, truth: Sequence, width: int, height: int) -> float:
    masks = np.zeros((2, height, width), bool)
    for mask, boxes in zip(masks, (predicted, truth), strict=True):
        for x1, y1, x2, y2 in boxes:
            mask[round(y1) : round(y2), round(x1) : round(x2)] = True
    return (masks[0] & masks[1]).sum() / (masks[0] | masks[1]).sum()


def last_capital(reply: str) -> object:
    """The official rule: the last lone capital, or else the closest option."""
    letters = re.findall(r"\b[A-E]\b", reply)
    return letters[-1:] or difflib.get_close_matches(reply, OPTIONS.values(), 1, 0)


def seconds(call: Callable[[], object]) -> float:
    count, total = timeit.Timer(call).autorange()
    return total / count


def compared(name: str, ours: Callable[[], object], plain: Callable[[], object]) -> tuple[str, str]:
    a, b = seconds(ours), seconds(plain)
    return name, f"{b / a:.3g}x ({1e6 * a:,.0f} µs against {1e6 * b:,.1f})"


def measure(folder: Path, scale: int) -> Iterator[tuple[str, str]]:
    draw = random.Random(0)

    def boxes(count: int, width: int, height: int) -> list[list[float]]:
        corners = [
            (draw.uniform(0, 0.8 * width), draw.uniform(0, 0.8 * height)) for _ in range(count)
        ]
        return [
            [x, y, x + draw.uniform(5, width / 5), y + draw.uniform(5, height / 5)]
            for x, y in corners
        ]

    # As in the dataset: two true boxes on average, mostly one, and now and then dozens.
    sizes = [(1024, 1024), (1284, 1168), (1700, 1000), (3000, 3000)]
    counts = [1] * 35 + [2] * 9 + [3] * 3 + [5, 12, 24]
    usual = [
        (boxes(draw.randint(1, 3), *size), boxes(n, *size), *size) for size in sizes for n in counts
    ]
    crowded = [(boxes(3, 1024, 1024), boxes(95, 1024, 1024), 1024, 1024)]
    flood = [(boxes(5000 * scale, 3000, 3000), boxes(95, 3000, 3000), 3000, 3000)]
    for name, cases in {
        "200 images": usual,
        "95 true boxes": crowded,
        f"{5000 * scale:,} boxes": flood,
    }.items():
        yield compared(
            f"mask_iou, {name}",
            lambda cases=cases: [mask_iou(*case) for case in cases],
            lambda cases=cases: [filled_iou(*case) for case in cases],
        )
    tracemalloc.start()
    mask_iou(*flood[0])
    yield (
        f"mask_iou, memory for {5000 * scale:,} boxes",
        f"{tracemalloc.get_traced_memory()[1] / 1e6:.0f} MB",
    )
    tracemalloc.stop()

    for name, reply in {
        "a letter": "B",
        "a worked answer": REASONING * 10 * scale + "The answer is B.",
        "prose": REASONING * 10 * scale + "It looks slightly dented.",
        f"{scale} MB": REASONING * 15_000 * scale,
    }.items():
        yield compared(
            f"match_option, {name}",
            lambda reply=reply: match_option(reply, OPTIONS),
            lambda reply=reply: last_capital(reply),
        )
    for count in (2, 5000 * scale):
        reply = json.dumps(
            [{"bbox_2d": list(map(round, box)), "label": "dent"} for box in boxes(count, 504, 504)]
        )
        yield compared(
            f"parse_boxes, {count:,} boxes",
            lambda reply=reply: parse_boxes(reply),
            lambda reply=reply: json.loads(reply),
        )
