"""The order in which a task takes its images."""

import random
from collections import Counter

from hypothesis import given, settings
from hypothesis import strategies as st

from mmad_tasks.core.image_keys import SOURCES, fair_order, is_normal, source_of


@settings(max_examples=25)
@given(st.lists(st.integers(1, 40), min_size=24, max_size=24))
def test_any_beginning_has_each_stratum_in_its_share(sizes):
    folders = [f"{s}/{c}/test/{n}" for s in SOURCES for c in "abc" for n in ("good", "bad")]
    keys = [
        f"{folder}/{n}.png"
        for folder, size in zip(folders, sizes, strict=True)
        for n in range(size)
    ]
    order = fair_order(keys)
    assert sorted(order) == sorted(keys)
    assert fair_order(random.Random(0).sample(keys, len(keys))) == order
    assert [source_of(key) for key in order[:4]] == list(SOURCES)
    for length in range(1, len(keys), 7):
        taken = Counter(key.rpartition("/")[0] for key in order[:length])
        for folder, size in zip(folders, sizes, strict=True):
            assert abs(taken[folder] - length * size / len(keys)) < 3


def test_eight_images_fill_every_cell_of_the_score():
    keys = [f"{s}/a/test/{'bad' if n else 'good'}/{n}.png" for s in SOURCES for n in range(50)]
    assert len({(source_of(key), is_normal(key)) for key in fair_order(keys)[:8]}) == 8
