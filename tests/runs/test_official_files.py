"""The answers and box predictions of the authors' runners."""

import hashlib
import json

import pytest
from made_runs import (
    box_run,
    official_answers,
    official_predictions,
    question_run,
    write_answers,
    write_lines,
    write_manifest,
)

from mmad_tasks.errors import MMADError
from mmad_tasks.runs.run_reading import run_at

RUN, BOXES = question_run(4), box_run(4)


def answer(given, text="Question: Which? \nA. A dent.\nB. Rust.\nC. A hole.\n", **question):
    return {
        "image": "VisA\\pcb\\test\\bad\\0.JPG",
        "question": {"text": text, **question},
        "question_type": "Object Details",
        "correct_answer": "B",
        "gpt_answer": given,
    }


def test_answers_give_the_questions_model_and_shots(tmp_path):
    name = "answers_2_shot_Qwen2.5-VL_7B.json"
    run = run_at(write_answers(official_answers(RUN), tmp_path, name))
    fields = ("image", "number", "question_type", "text", "options", "answer", "letter", "correct")
    for read, made in zip(run.records, RUN.records, strict=True):
        assert [getattr(read, name) for name in fields] == [getattr(made, name) for name in fields]
    assert (run.info.model.name, run.info.model.backend) == ("Qwen2.5-VL_7B", "")
    assert (run.info.protocol.shots, run.info.data_sha256) == (2, None)


def test_options_come_from_their_field_or_are_unknown(tmp_path):
    entries = [answer("B", "Which?", options={"A": "Yes.", "B": "No."}), answer("D", "And?")]
    listed, unknown = run_at(write_answers(entries, tmp_path, "mine.json")).records
    assert listed.image == "VisA/pcb/test/bad/0.JPG"
    assert (listed.options["B"], listed.correct) == ("No.", True)
    assert (unknown.letter, unknown.correct) == ("D", False)


@pytest.mark.parametrize(
    ("given", "letter"),
    [
        *(
            (given, "B")
            for given in ("B", "b", " B.", "Rust", "The answer is B", "<answer>B</answer>")
        ),
        *((given, None) for given in ("D", "Z", "", None, 1, "N/A", "AB", "unknown", "?")),
    ],
)
def test_only_an_offered_option_is_an_answer(tmp_path, given, letter):
    (record,) = run_at(write_answers([answer(given)], tmp_path)).records
    assert (record.letter, record.correct) == (letter, letter == "B")


def test_a_letter_that_submit_put_in_for_no_answer_is_none(tmp_path):
    path = write_answers([answer("A") | {"no_answer": "refusal"}], tmp_path)
    assert run_at(path).records[0].letter is None


@pytest.mark.parametrize("given", ["D", "asdf qwer", "it is rusty"])
def test_what_names_no_option_is_invalid(tmp_path, given):
    assert run_at(write_answers([answer(given)], tmp_path)).records[0].rule == "invalid"


@pytest.mark.parametrize(
    "change",
    [
        lambda entry: entry.update(question=entry["question"]["text"]),
        lambda entry: entry.update(question="Which?"),
        lambda entry: entry.update(question=None),
        lambda entry: entry.pop("question"),
        lambda entry: entry.update(
            {
                name: entry[name].lower()
                for name in ("question_type", "correct_answer", "gpt_answer")
            }
        ),
    ],
)
def test_what_other_runners_write_scores_the_same(tmp_path, change):
    entries = official_answers(question_run(8, reply=lambda question: "A"))
    expected = run_at(write_answers(entries, tmp_path)).metrics["accuracy"]
    for entry in entries:
        change(entry)
    assert 0 < run_at(write_answers(entries, tmp_path)).metrics["accuracy"] == expected < 100


@pytest.mark.parametrize(
    ("text", "what"),
    [
        (json.dumps(official_answers(RUN), indent=4) * 2, "second pass"),
        (json.dumps(official_answers(RUN) * 2), "second pass"),
        (json.dumps(official_answers(RUN) + official_answers(question_run(4, seed=1))), "second"),
        (",Anomaly Detection,Average\nVisA,50.0,50.0\n", "an accuracy table"),
        (json.dumps([answer("A") | {"question": [1]}]), "question: Input should be an object with"),
    ],
    ids=range(5),
)
def test_a_file_of_another_kind_is_named_for_what_it_is(tmp_path, text, what):
    (tmp_path / "file").write_text(text)
    with pytest.raises(MMADError, match=what):
        run_at(tmp_path / "file")


def test_an_image_may_ask_a_question_twice(tmp_path):
    records = run_at(write_answers([answer("A"), answer("B")], tmp_path)).records
    assert [(record.number, record.correct) for record in records] == [(0, False), (1, True)]


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        (official_answers(RUN)[1], "a duplicate of entry 2"),
        (answer("A") | {"question_type": "Other"}, "the question type 'Other'"),
        (answer("A") | {"correct_answer": "D"}, "the right answer 'D'"),
        (answer("A") | {"question": {}}, "question.text: Field required"),
        (answer(["A"]), "gpt_answer"),
    ],
)
def test_a_bad_answer_is_refused_with_line_and_cause(tmp_path, entry, cause):
    path = write_answers([*official_answers(RUN), entry], tmp_path)
    lines = path.read_text().splitlines()
    line = len(lines) - lines[::-1].index("    {")
    with pytest.raises(MMADError, match=f"line {line}, entry 21: {cause}"):
        run_at(path)


@pytest.fixture
def manifest(tmp_path, monkeypatch):
    monkeypatch.setenv("MMAD_DATA", str(tmp_path))
    return write_manifest(BOXES, tmp_path)


def test_predictions_are_scored_on_the_whole_manifest(tmp_path, manifest):
    first, second = (record.image for record in BOXES.records[:2])
    rows = [
        # The upper half of the true box, which is [200, 300, 500, 600].
        {"image_path": first.replace("/", "\\"), "pred_boxes": [[500, 450, 200.4, 300]]},
        {"image_path": second, "pred_boxes": [], "original_size": [1008, 1008], "raw": "[1,2,3,4]"},
    ]
    run = run_at(write_lines(tmp_path / "p.jsonl", rows))
    assert [record.iou for record in run.records] == [0.5, 0, 0, 0]
    assert run.info.data_sha256 == hashlib.sha256(manifest.read_bytes()).hexdigest()
    assert run.info.signature.endswith("missing:2")
    with pytest.raises(MMADError, match="--box-format"):
        run_at(tmp_path / "p.jsonl", "1000")


@pytest.mark.parametrize(("template", "shots"), [(None, 0), ("VisA/pcb/train/good/0.JPG", 1)])
def test_template_path_tells_the_shots(tmp_path, manifest, template, shots):
    rows = [row | {"template_path": template} for row in official_predictions(BOXES)]
    assert run_at(write_lines(tmp_path / "p.jsonl", rows)).info.protocol.shots == shots


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"image_path": BOXES.records[0].image}, "a duplicate of line 1"),
        ({"image_path": "VisA/other.png"}, "unknown image VisA/other.png"),
        ({"pred_boxes": [1, 2, 3, 4]}, "pred_boxes"),
        ({"pred_boxes": [[1, 2, 3]]}, "pred_boxes"),
        ({"pred_boxes": [[1, 2, 3, float("nan")]]}, "pred_boxes.*finite"),
        ({"pred_boxes": [[1, 2, 3, True]]}, "pred_boxes"),
        ({"pred_boxes": None}, "pred_boxes"),
        ({"coordinate_space": "processed"}, "coordinate_space"),
        ({"original_size": [504, 504]}, "original_size"),
    ],
)
def test_a_bad_prediction_is_refused_with_line_and_cause(tmp_path, manifest, change, cause):
    rows = official_predictions(BOXES)
    rows[2] |= change
    with pytest.raises(MMADError, match=rf"p\.jsonl, line 3: {cause}"):
        run_at(write_lines(tmp_path / "p.jsonl", rows))
