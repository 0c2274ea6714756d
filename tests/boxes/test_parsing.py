"""The replies in `tests/cases/boxes*.jsonl` are model-written and model-labelled."""

import json
import math
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mmad_tasks.boxes.parsing import parse_boxes, read_boxes

CASES = [
    json.loads(line)
    for path in sorted((Path(__file__).parents[1] / "cases").glob("boxes*.jsonl"))
    for line in path.read_text(encoding="utf-8").splitlines()
]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["kind"])
def test_labelled_reply(case):
    assert parse_boxes(case["reply"]) == case["expected"]


def test_a_missing_reply_has_no_boxes():
    assert parse_boxes(None) == []


def test_a_known_reply_is_read_even_if_it_looks_like_failure_text():
    assert parse_boxes("Error: [1, 2, 30, 40]") == []
    assert [box.numbers for box in read_boxes("Error: [1, 2, 30, 40]")] == [(1, 2, 30, 40)]


@pytest.mark.parametrize(
    ("reply", "named"),
    [
        ('{"ymin": 20, "xmin": 10, "ymax": 40, "xmax": 30}', True),
        ("top=20, left=10, bottom=40, right=30", True),
        ('{"x": 10, "y": 20, "width": 20, "height": 20}', True),
        ('{"top_left": {"x": 10, "y": 20}, "bottom_right": {"x": 30, "y": 40}}', True),
        ("x from 10 to 30, y from 20 to 40", True),
        ('{"box_2d": [10, 20, 30, 40]}', False),
        ('{"top_left": [10, 20], "bottom_right": [30, 40]}', False),
        ("<loc0010><loc0020><loc0030><loc0040>", False),
    ],
)
def test_only_named_axes_fix_the_order(reply, named):
    (box,) = read_boxes(reply)
    assert (box.numbers, box.named_axes) == ((10, 20, 30, 40), named)


FORMS = [
    '{{"bbox_2d": [{}, {}, {}, {}], "label": "cut"}}, ',
    '{{"x1": {}, "y1": {}, "x2": {}, "y2": {}}}, ',
    "[{}, {}, {}, {}], ",
    "<|box_start|>({},{}),({},{})<|box_end|>",
    "cut({},{}),({},{})",
    "<ref>cut</ref><box>[[{}, {}, {}, {}]]</box>",
    "<bbox>{} {} {} {}</bbox>",
]
numbers = st.integers(-50, 5000) | st.floats(0, 1)
box_lists = st.lists(st.lists(numbers, min_size=4, max_size=4), min_size=1, max_size=5)


@pytest.mark.parametrize("form", FORMS)
@given(boxes=box_lists, data=st.data())
def test_a_reply_cut_anywhere_keeps_its_complete_boxes_and_invents_none(form, boxes, data):
    pieces = [form.format(*box) for box in boxes]
    assert parse_boxes("".join(pieces)) == boxes

    complete = len(boxes) - 1
    cut = data.draw(st.integers(0, len(pieces[-1])))
    assert parse_boxes("".join(pieces[:-1]) + pieces[-1][:cut]) in (boxes[:complete], boxes)


FRAGMENTS = [
    *'[](){}<>,.:="-e \n',
    *["1", "20", "0.5", "٣", "1e999", "9" * 400, "1, 2", "[5, 6, 7, ", "x1=", "y=", "width="],
    *["<think>", "</think>", "<answer>", "</answer>", "<loc_7>", "<box>", '"bbox":', " to "],
]


@given(st.lists(st.sampled_from(FRAGMENTS) | st.text(max_size=3), max_size=40).map("".join))
def test_any_text_gives_four_finite_numbers_a_box(reply):
    for box in parse_boxes(reply):
        assert len(box) == 4
        assert all(map(math.isfinite, box))


@pytest.mark.parametrize("huge", ["9" * 5000, "1e999", "-1e999", "1e308"], ids=len)
@pytest.mark.parametrize("form", FORMS)
def test_a_box_with_an_absurd_number_is_dropped_alone(form, huge):
    assert parse_boxes(form.format(1, 2, huge, 9) + form.format(5, 6, 70, 80)) == [[5, 6, 70, 80]]


@pytest.mark.parametrize(
    "unit", ["[", "9", " ", "1,", "1 ", "(1,", "x", "x 1", "<loc_1", "1.", "1 //", "(0,0) to "]
)
def test_a_long_degenerate_tail_does_not_hide_the_box(unit):
    # Long enough that a quadratic pattern would hang the test.
    reply = '{"bbox_2d": [5, 6, 70, 80]}\n' + unit * (200_000 // len(unit))
    assert parse_boxes(reply) == [[5, 6, 70, 80]]
