"""The replies in `tests/cases/choices*.jsonl` are model-written and model-labelled."""

import json
import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks import reading
from mmad_tasks.questions.matching import RULES, Match, match_option, read_option

CASE_FILES = sorted((Path(__file__).parents[1] / "cases").glob("choices*.jsonl"))
OPTIONS = {"A": "A raised fold.", "B": "Top.", "C": "Top left.", "D": "Rust patch."}
YES_NO = {"A": "Yes.", "B": "No."}
NO_ANSWER_RULES = {name for name, text in RULES.items() if text.startswith("No answer")}
DOCS = (Path(__file__).parents[2] / "docs" / "matching.md").read_text(encoding="utf-8")


@pytest.mark.parametrize("path", CASE_FILES, ids=lambda path: path.stem)
def test_cases_are_read_as_labelled(path):
    misread = []
    for line in path.read_text(encoding="utf-8").splitlines():
        case = json.loads(line)
        match = match_option(case["reply"], case["options"], cut_off=case.get("cut_off", False))
        if match.letter != case["expected"]:
            misread.append((case["reply"], case["expected"], match))
    assert misread == []


@pytest.mark.parametrize(
    ("reply", "letter", "rule"),
    [
        ("C. Top left.\nAnswer: D", "D", "stated"),
        ("Answer: D. Wait, it is B.", "B", "corrected"),
        ("B", "B", "letter"),
        ("B. Rust patch.", "B", "letter"),
        ("It is at the top left.", "C", "option_text"),
        ("It is not A, B or D.", "C", "elimination"),
        ("Some corrosion.", "D", "closest"),
        (" \n<|im_end|>", None, "empty"),
        ("<think></think>", None, "empty"),
        (None, None, "failed"),
        ("[SAFETY_BLOCKED:Top left.]", None, "failed"),
        ("<think>The answer is B", None, "cut_off"),
        ("I cannot help with that.", None, "refusal"),
        ("B or C", None, "ambiguous"),
        ("<think>ok</think><answer></answer>", None, "empty"),
        ("Answer: E", None, "not_offered"),
        ("E. Rust patch.", None, "not_offered"),
        ("asdf qwer", None, "no_evidence"),
    ],
)
def test_the_rule_says_why(reply, letter, rule):
    assert match_option(reply, OPTIONS) == Match(letter, rule)


def test_a_sentence_answers_a_yes_or_no_question():
    assert match_option("The lid is cracked.", YES_NO) == Match("A", "yes_no")
    assert match_option("The lid is not cracked.", YES_NO) == Match("B", "yes_no")


@pytest.mark.parametrize("reply", ["Some corrosion near the", "That suggests D, and the", ""])
def test_a_cut_off_reply_is_never_guessed(reply):
    assert match_option(reply, OPTIONS, cut_off=True) == Match(None, "cut_off")


@pytest.mark.parametrize(
    "reply", ["D. Rust pa", "Rust patch. It is", "So the answer is D. It", "D<think>But if A"]
)
def test_a_cut_off_reply_keeps_the_answer_that_it_stated(reply):
    assert match_option(reply, OPTIONS, cut_off=True).letter == "D"


def test_an_answer_tag_counts_when_the_model_forgot_to_close_its_reasoning():
    assert match_option("<think>Maybe A. <answer>D</answer>", OPTIONS).letter == "D"


def test_a_known_reply_is_read_even_if_it_looks_like_failure_text():
    assert match_option("Error: a rust patch.", OPTIONS) == Match(None, "failed")
    assert read_option("Error: a rust patch.", OPTIONS) == Match("D", "option_text")


def test_the_docs_give_the_rules_in_their_order_with_true_examples():
    table = DOCS.partition("## Rules")[2].partition("\n## ")[0]
    rows = re.findall(r"(?m)^\| `(\w+)` \| .* \| (.*) \|$", table)
    assert [name for name, _ in rows] == list(RULES)
    faults = {"A": "Crack.", "B": "Scratch.", "C": "Rust.", "D": "Deep scratch."}
    for name, examples in rows:
        for reply in re.findall("`(.+?)`", examples):
            assert match_option(reply, YES_NO if name == "yes_no" else faults).rule == name, reply


@pytest.mark.parametrize("name", ["choices", "boxes"])
def test_the_docs_give_the_score_on_the_held_out_cases(name):
    right, count = reading.held_out(name)
    assert f"**{right / count:.1%}**: {right} of {count} " in DOCS


def junk_above_two_percent(questions):
    return {kind: rate for kind, rate in reading.junk_rates(questions, 1000) if rate > 2}


@pytest.mark.parametrize("options", [OPTIONS, YES_NO])
def test_at_most_two_percent_of_each_junk_gets_a_letter(options):
    assert junk_above_two_percent([{"Question": "Is there a defect?", "Options": options}]) == {}


def test_at_most_two_percent_of_each_junk_gets_a_letter_on_real_questions(real_data):
    images = json.loads((real_data / "mmad_questions" / "mmad.json").read_text(encoding="utf-8"))
    questions = [question for image in images.values() for question in image["conversation"]]
    assert junk_above_two_percent(questions) == {}


@pytest.mark.parametrize(
    "unit", [" ", "A ", "answer is ", "<think></think>", "\\boxed{", "top left ", "\u0301\u0316"]
)
def test_an_answer_is_found_after_a_megabyte_of_repetition(unit):
    reply = unit * (1_000_000 // len(unit)) + "\nAnswer: D"
    assert match_option(reply, OPTIONS).letter == "D"


def test_a_statement_is_found_in_the_middle_of_a_long_reply():
    filler = "The surface was inspected. " * 2000
    assert match_option(f"{filler}The answer is B. {filler}", OPTIONS) == Match("B", "stated")


FRAGMENTS = [
    *["A", "B", "a", "(C)", "E", "top", "left", "no", "yes", "not", "or", "so", "wait,", "3"],
    *["Answer:", "the answer is", "<think>", "</think>", "<answer>", "</answer>", "\\boxed{"],
    *["I cannot tell", "Both A and B", "\nQuestion:", ".", ",", "\n", "\x00", "\ud800", "İ", "选"],
]
texts = st.text() | st.lists(st.sampled_from(FRAGMENTS), max_size=12).map(" ".join)
option_sets = st.sampled_from([OPTIONS, YES_NO]) | st.dictionaries(st.sampled_from("ABCDE"), texts)


@given(texts, option_sets, st.booleans())
def test_any_reply_gives_an_offered_letter_or_a_reason(reply, options, cut_off):
    match = match_option(reply, options, cut_off=cut_off)
    assert match.rule in NO_ANSWER_RULES if match.letter is None else match.letter in options
    assert not (cut_off and match.rule == "closest")


WORDS = ["top", "left", "upper", "rust", "patch", "raised fold", "not", "so", "is", "zzz", "."]


@given(st.lists(st.sampled_from(WORDS)).map(" ".join), st.permutations(list(OPTIONS.values())))
def test_the_order_of_options_does_not_change_what_words_mean(reply, order):
    shuffled = dict(zip(OPTIONS, order, strict=True))
    chosen = OPTIONS.get(match_option(reply, OPTIONS).letter)
    assert shuffled.get(match_option(reply, shuffled).letter) == chosen


@given(st.lists(st.sampled_from([f for f in FRAGMENTS if "think" not in f])).map(" ".join))
def test_reasoning_never_changes_the_answer_that_follows_it(reasoning):
    assert match_option(f"<think>{reasoning}</think>Top left.", OPTIONS).letter == "C"


@pytest.mark.parametrize(
    "wrapping",
    [
        "{}",
        "**{}**",
        '"{}"',
        "Answer: {}",
        "<answer>{}</answer>",
        '{{"answer": "{}"}}',
        "I looked at both images. {}",
        "I think it is: {}",
        "{}\n\nThat is what the image shows.",
    ],
)
def test_every_real_option_is_found_by_its_text(real_data, wrapping):
    images = json.loads((real_data / "mmad_questions" / "mmad.json").read_text(encoding="utf-8"))
    misread = [
        (reply, question["Options"])
        for image in images.values()
        for question in image["conversation"]
        for letter, text in question["Options"].items()
        for reply in map(wrapping.format, (text, text.lower().rstrip("."), text.upper()))
        if match_option(reply, question["Options"]).letter != letter
    ]
    assert misread == []
