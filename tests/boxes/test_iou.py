import random
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mmad_tasks.boxes.iou import mask_iou


def filled(boxes, width, height):
    mask = np.zeros((height, width), dtype=bool)
    for box in boxes:
        x1, y1, x2, y2 = np.clip(np.rint(box), 0, [width, height, width, height]).astype(int)
        mask[min(y1, y2) : max(y1, y2), min(x1, x2) : max(x1, x2)] = True
    return mask


def iou_of_masks(predicted, truth, width, height):
    ours, theirs = filled(predicted, width, height), filled(truth, width, height)
    union = (ours | theirs).sum()
    return (ours & theirs).sum() / union if union else 0.0


@pytest.mark.parametrize(
    ("predicted", "truth", "expected"),
    [
        pytest.param([[1, 1, 3, 3]], [[1, 1, 3, 3]], 1, id="same"),
        pytest.param([[0, 0, 2, 2]], [[1, 1, 3, 3]], 1 / 7, id="overlap"),
        pytest.param([[0, 0, 2, 2]], [[2, 0, 4, 2]], 0, id="ends are exclusive"),
        pytest.param([[0, 0, 3, 2], [1, 0, 4, 2]], [[0, 0, 4, 2]], 1, id="union counts once"),
        pytest.param([[3, 3, 1, 1]], [[1, 1, 3, 3]], 1, id="corners are ordered"),
        pytest.param([[-5, -5, 1e300, 99]], [[0, 0, 10, 4]], 1 / 2, id="clipped"),
        pytest.param([[0.5, 1.5, 2.5, 3.5]], [[0, 2, 2, 4]], 1, id="half to even"),
        pytest.param([], [[1, 1, 3, 3]], 0, id="no prediction"),
        pytest.param([[2, 2, 2, 5]], [[2, 2, 2, 5]], 0, id="both empty"),
    ],
)
def test_small_cases_worked_out_on_paper(predicted, truth, expected):
    assert mask_iou(predicted, truth, 10, 8) == expected


coordinates = st.integers(-10, 70).map(lambda halves: halves / 2) | st.floats(-5, 35)
boxes = st.lists(st.tuples(*[coordinates] * 4), max_size=9)


@settings(max_examples=300)
@given(boxes, boxes, st.integers(1, 32), st.integers(1, 32))
def test_equals_filling_masks(predicted, truth, width, height):
    expected = iou_of_masks(predicted, truth, width, height)
    assert mask_iou(predicted, truth, width, height) == expected


@pytest.mark.parametrize("dtype", [np.uint8, np.int64, np.float32, np.float64])
def test_arrays_and_lists_of_arrays_score_as_lists_do(dtype):
    predicted, truth = [[10, 20, 200, 250], [90, 5, 30, 60]], [[50, 50, 255, 180]]
    expected = iou_of_masks(predicted, truth, 300, 200)
    ours, theirs = np.array(predicted, dtype), np.array(truth, dtype)
    assert mask_iou(ours, theirs, 300, 200) == expected
    assert mask_iou(list(ours), tuple(theirs), np.int64(300), np.int64(200)) == expected
    assert mask_iou(np.empty((0, 4), dtype), theirs, 300, 200) == 0


def test_thousands_of_boxes_are_exact_in_less_memory_than_one_mask():
    rng = random.Random(0)
    corners = [(rng.uniform(0, 3024), rng.uniform(0, 3024)) for _ in range(5095)]
    boxes = [[x, y, x + rng.uniform(-60, 60), y + rng.uniform(-60, 60)] for x, y in corners]
    tracemalloc.start()
    score = mask_iou(boxes[95:], boxes[:95], 3024, 3024)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert score == iou_of_masks(boxes[95:], boxes[:95], 3024, 3024) > 0
    assert peak < 3024 * 3024
