import json
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mmad_tasks.core.image_keys import category_of, is_normal, lite_subset, source_of
from mmad_tasks.questions.question import Question, all_rotations, keeps_order, shuffled


def question(options=("Dent.", "Rust.", "Hole.", "Crack."), image="VisA/pcb/test/bad/0.JPG"):
    letters = "ABCD"[: len(options)]
    return Question(
        image=image,
        number=0,
        question_type="Defect Classification",
        text="Which defect?",
        options=dict(zip(letters, options, strict=True)),
        stored_letters=dict(zip(letters, letters, strict=True)),
        answer="B",
    )


@given(st.integers(0, 10**9), st.text(), st.integers(2, 4))
def test_every_order_keeps_the_answer_and_the_stored_letters(seed, image, count):
    stored = question(("Dent.", "Rust.", "Hole.", "Crack.")[:count], image)
    for shown in all_rotations(shuffled(stored, seed)):
        assert list(shown.options) == list(stored.options)
        assert shown.options[shown.answer] == "Rust."
        assert {shown.stored_letters[x]: shown.options[x] for x in shown.options} == stored.options


def test_all_orders_are_equally_likely():
    orders = Counter(
        tuple(shuffled(question(image=f"{n}.png"), 0).options.values()) for n in range(12_000)
    )
    chi_square = sum((count - 500) ** 2 / 500 for count in orders.values())
    assert len(orders) == 24
    assert chi_square < 49.7  # The 99.9th percentile for 23 degrees of freedom.


def test_the_order_is_pinned():
    """If this changes, scores move: raise the tasks' version."""
    assert ["".join(shuffled(question(), seed).stored_letters.values()) for seed in (0, 1)] == [
        "DACB",
        "DABC",
    ]
    assert shuffled(question(), "stored") == question()


def test_rotations_put_the_answer_in_every_place():
    assert sorted(shown.answer for shown in all_rotations(question())) == list("ABCD")


@pytest.mark.parametrize(
    "option",
    [
        *("All of the above", "all the above.", "None of the above.", "None of these"),
        *("Both A and B", "Neither A nor C.", "A and B", "A, B, and C", "(A) and (B)", "A & C"),
        *("Both.", "Same as A", "Option B only", "Both dent and rust"),
    ],
)
def test_an_option_that_refers_to_others_keeps_the_order(option):
    stored = question(("Dent.", "Rust.", option, "Crack."))
    assert all(all_rotations(shuffled(stored, seed)) == [stored] for seed in range(5))


@pytest.mark.parametrize(
    "option",
    [
        *("All over the surface.", "Just above the head.", "On both connectors", "A hole."),
        *(
            "Both ends",
            "None",
            "Vitamin C and iron",
            "In all the slots below",
            "USB Type-A or C-clip",
        ),
    ],
)
def test_other_options_are_shuffled(option):
    assert not keeps_order(question(("Dent.", "Rust.", option, "Crack.")))


def test_the_real_share_of_fixed_orders(real_data):
    entries = json.loads((real_data / "mmad_questions/mmad.json").read_text()).values()
    options = [list(q["Options"].values()) for entry in entries for q in entry["conversation"]]
    fixed = [texts for texts in options if keeps_order(question(texts))]
    assert fixed == [x for x in options if any(t.startswith(("All of the", "Both ")) for t in x)]
    assert len(fixed) == 11


@pytest.mark.parametrize(
    ("key", "facts"),
    [
        ("DS-MVTec/bottle/image/good/000.png", ("MVTec", "bottle", True)),
        ("MVTec-AD/pill/test/crack/000.png", ("MVTec", "pill", False)),
        ("GoodsAD/food_box/test/opened/good.jpg", ("GoodsAD", "food_box", False)),
        ("MVTec-LOCO/goodies/test/not_good/1.png", ("MVTec-LOCO", "goodies", False)),
    ],
)
def test_what_a_key_says(key, facts):
    assert (source_of(key), category_of(key), is_normal(key)) == facts


@given(st.randoms(use_true_random=False))
def test_lite_takes_a_tenth_of_each_stratum_whatever_the_order(random):
    sizes = {"VisA/a/good": 100, "VisA/a/bad": 30, "VisA/b/bad": 3, "GoodsAD/a/good": 58}
    keys = [f"{folder}/{n}.png" for folder, size in sizes.items() for n in range(size)]
    subset = lite_subset(keys)
    assert list(map(Counter(key.rpartition("/")[0] for key in subset).get, sizes)) == [10, 3, 1, 6]
    assert lite_subset(random.sample(keys, len(keys))) == subset
