"""How far `mmad_lite` and `--limit` land from the full score."""

import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from more_itertools import map_reduce

from mmad_tasks import read_run
from mmad_tasks.core.image_keys import SOURCES, fair_order, lite_subset
from mmad_tasks.questions import metrics
from mmad_tasks.runs.run import Run

LIMITS = (100, 200, 500, 1000, 2000, 5000)

CATEGORIES = (15, 5, 12, 6)
# For each source: discrimination on normal and on abnormal images, then the other six subtasks.
QUESTIONS = (
    (465, 1226, 1205, 1193, 1213, 1205, 465, 1364),
    (573, 992, 982, 982, 974, 954, 544, 1623),
    (943, 1198, 1190, 1197, 1190, 1163, 935, 2806),
    (1269, 1631, 1311, 1506, 1333, 1460, 1211, 3367),
)
ON_NORMAL_IMAGES = (0, 6, 7)
# About Qwen2.5-VL-7B's published accuracy in each of those columns.
ACCURACY = np.array([0.76, 0.66, 0.56, 0.61, 0.64, 0.78, 0.91, 0.84])
# The chance that a question's luck is its image's, so that an image's answers fail together.
SHARED_LUCK = 0.6


def error(random: np.random.Generator) -> float:
    """One simulated model on newly named images: its lite score less its full score."""
    counts = np.zeros((2, len(SOURCES), len(ACCURACY), 2))
    salt = random.integers(10**9)
    for s, cells in enumerate(QUESTIONS):
        for folder, images in (("good", cells[0]), ("bad", cells[1])):
            keys = [f"{SOURCES[s]}/{n % CATEGORIES[s]}/{folder}/{salt}-{n}" for n in range(images)]
            subset = lite_subset(keys)
            in_lite, luck = np.array([key in subset for key in keys]), random.random(images)
            for cell, questions in enumerate(cells):
                if (cell in ON_NORMAL_IMAGES) == (folder == "good"):
                    image = np.resize(random.permutation(images), questions)
                    shared, own = random.random((2, questions))
                    right = np.where(shared < SHARED_LUCK, luck[image], own) < ACCURACY[cell]
                    for n, asked in enumerate((right, right[in_lite[image]])):
                        counts[n, s, cell] = asked.sum(), len(asked)
    full, lite = metrics.headline(counts)
    return lite - full


def measure(folder: Path, scale: int) -> Iterator[tuple[str, str]]:
    """By simulation at the real cell sizes."""
    random = np.random.default_rng(0)
    errors = np.array([error(random) for _ in range(1000 * scale)])
    yield "mmad_lite less mmad: mean and deviation", f"{errors.mean():+.2f}, {errors.std():.2f}"
    yield "mmad_lite: 95% of models within", f"{np.quantile(abs(errors), 0.95):.1f} points"


def on_real_answers(folder: Path, scale: int) -> Iterator[tuple[str, str]]:
    """Each draw renames the files, which gives another order and subset by the same rules."""
    if "MMAD_TEST_DATA" not in os.environ:
        yield "--limit on real answers", "skipped: set MMAD_TEST_DATA"
        return
    run = read_run(next(Path(os.environ["MMAD_TEST_DATA"], "mmad_half").glob("answers_*.json")))
    full, by_image = run.metrics["accuracy"], map_reduce(run.records, lambda record: record.image)
    found: dict[object, list[tuple[float, bool]]] = {name: [] for name in (*LIMITS, "lite")}
    for draw in range(400 * scale):
        renamed = {key + str(draw or ""): records for key, records in by_image.items()}
        ordered = [record for key in fair_order(renamed) for record in renamed[key]]
        lite = [record for key in sorted(lite_subset(renamed)) for record in renamed[key]]
        for name, errors in found.items():
            part = Run(run.info, lite if name == "lite" else ordered[:name])
            errors.append((part.metrics["accuracy"] - full, part.ci95[0] <= full <= part.ci95[1]))
    yield f"{len(run.records):,} real answers", f"accuracy {full:.2f}"
    for name, pairs in found.items():
        errors, held = np.array(pairs).T
        yield (
            "mmad_lite" if name == "lite" else f"--limit {name}",
            f"as shipped {errors[0]:+.1f}, mean {errors.mean():+.1f}, 95% within "
            f"{np.quantile(abs(errors), 0.95):.1f}, interval holds the score in {held.mean():.0%}",
        )
