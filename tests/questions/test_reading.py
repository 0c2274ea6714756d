import pytest

from mmad_tasks.questions.reading import read_answer


@pytest.mark.parametrize(
    ("reply", "to_damaged", "to_ok"),
    [
        ("The part looks fine.", "No.", "Yes."),
        ("<think>Cracked?</think>I see no defects.", "No.", "Yes."),
        ("There is a crack near the rim.", "Yes.", "No."),
        ("Yes.", "Yes.", "Yes."),
        ("Nope", "No.", "No."),
        ("Yes, it looks fine.", None, "Yes."),
        ("No, it is cracked.", None, "No."),
    ],
)
def test_a_verdict_is_read_by_the_sense_of_the_question(reply, to_damaged, to_ok):
    options = {"A": "No.", "B": "Yes."}
    for question, expected in (("Is it damaged?", to_damaged), ("Is this part OK?", to_ok)):
        if expected:
            assert options[read_answer(reply, question, options).letter] == expected
