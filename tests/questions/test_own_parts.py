"""A user's own annotation files: which images are normal, and what people type."""

import hashlib
import json

import pytest
from command_line import mmad

from mmad_tasks.core.protocol import Protocol
from mmad_tasks.core.request import Response
from mmad_tasks.core.settings import read_settings
from mmad_tasks.dataset.pins import BOXES, PINS, Pin
from mmad_tasks.errors import MMADError
from mmad_tasks.evaluation.plan import Plan
from mmad_tasks.questions.kind import score_question

DAMAGED = {"Question": "Is it damaged?", "Options": {"A": "Yes.", "B": "No."}}
FINE = {"Question": "Is this part OK?", "Options": {"A": "No.", "B": "Yes."}}
STATE = {"Question": "Which is it?", "Options": {"A": "Defective", "B": "Normal"}}
GERMAN = {"Question": "Ist es beschädigt?", "Options": {"A": "Ja.", "B": "Nein."}}


@pytest.fixture
def plan(tmp_path, monkeypatch):
    def of(entries, **protocol):
        name = "mmad_bbox.json" if protocol else "mmad.json"
        (tmp_path / name).write_text(json.dumps(entries))
        return Plan(Protocol(shots=0, **protocol), read_settings())

    monkeypatch.setenv("MMAD_DATA", str(tmp_path))
    monkeypatch.setenv("MMAD_SEED", "Stored")
    return of


def parts(normal, question, bad="Acme/hinge/bent"):
    """Nine normal images, whose answer is B, and a defective one."""
    answers = {f"{normal}/{n}.png": "B" for n in range(9)} | {f"{bad}/9.png": "A"}
    return {
        key: {"conversation": [question | {"Answer": answer, "type": "Anomaly Detection"}]}
        for key, answer in answers.items()
    }


def always_normal(plan):
    records = [score_question(item, Response(reply="B")) for item in plan.items]
    scores = plan.kind.result(records).metrics
    return scores["accuracy"], scores["recall"]


@pytest.mark.parametrize("folder", ["good", "Good", "OK", "Normal", "PASS", "defect-free"])
@pytest.mark.parametrize("source", ["Acme", "VisA"])
def test_a_usual_folder_is_normal_in_any_language(folder, source, plan):
    entries = parts(f"{source}/hinge/{folder}", GERMAN, f"{source}/hinge/not_ok")
    assert always_normal(plan(entries)) == (50, 0)


@pytest.mark.parametrize(
    "text",
    [
        "Does the query differ from the normal sample?",
        "Compared with a good part, is there a scratch?",
        "Is anything different than normal?",
    ],
)
def test_a_question_that_names_the_reference_does_not_turn_the_sense(text, plan):
    entries = parts("Acme/hinge/good", DAMAGED | {"Question": text})
    assert always_normal(plan(entries)) == (50, 0)


@pytest.mark.parametrize(
    "question",
    [
        *(DAMAGED, FINE, STATE),
        FINE | {"Question": "Would you classify this part as normal?"},
        FINE | {"Question": "Does it match the normal sample?"},
        STATE | {"Options": {"A": "Reject as defective.", "B": "Accept as good."}},
        STATE | {"Options": {"A": "Damaged.", "B": "Same as the normal sample."}},
    ],
)
@pytest.mark.parametrize(
    "folders", [("Acme/hinge/iO", "Acme/hinge/niO"), ("Acme", "Acme"), ("A/normal/1", "A/normal/2")]
)
def test_in_any_other_folder_the_right_answer_tells(question, folders, plan):
    assert always_normal(plan(parts(folders[0], question, folders[1]))) == (50, 0)


@pytest.mark.parametrize(
    ("source", "question"),
    [
        ("Acme", STATE | {"Options": {"A": "Defective", "B": "Ship it"}}),
        ("Acme", GERMAN),
        ("Acme", FINE | {"Question": "Is it free of flaws?"}),
        ("VisA", DAMAGED),
    ],
)
def test_where_nothing_tells_the_run_is_refused(source, question, plan):
    with pytest.raises(MMADError, match=r"hinge/iO/\d.png.*folder named good"):
        plan(parts(f"{source}/hinge/iO", question, f"{source}/hinge/niO"))


def test_mmads_own_images_go_by_their_folders_whatever_the_answer(plan):
    entries = parts("VisA/pcb1/test/good", DAMAGED, "VisA/pcb1/test/bad")
    entries["VisA/pcb1/test/bad/8.png"] = entries.pop("VisA/pcb1/test/good/8.png")
    assert always_normal(plan(entries)) == (75, 50)


@pytest.mark.parametrize(
    ("question", "said"), [(DAMAGED, "accuracy 50.00"), (GERMAN, "named good")]
)
def test_a_stored_run_is_judged_alike(question, said, tmp_path):
    asked = {"text": question["Question"], "options": question["Options"]}
    answers = [
        {"image": key, "question": asked, "question_type": "Anomaly Detection", "gpt_answer": "B"}
        | {"correct_answer": entry["conversation"][0]["Answer"]}
        for key, entry in parts("Acme/hinge/iO", question).items()
    ]
    (tmp_path / "answers.json").write_text(json.dumps(answers))
    assert said in "".join(mmad("score", tmp_path / "answers.json")[1:])


@pytest.mark.parametrize(
    ("options", "answer"),
    [
        ({"A": "Dent", "B": "Rust", "C": "Hole"}, "b"),
        ({"A": "Dent", "B": "Rust", "C": "Hole"}, " (B). "),
        ({"a": "Dent", "b": "Rust", "c": "Hole"}, "B"),
        ({"C": "Dent", "A": "Rust", "B": "Hole"}, "A"),
        ({"A": "Dent", "C": "Rust", "D": "Hole"}, "C"),
        ({"1": "Dent", "2": "Rust", "10": "Hole"}, 2),
        (["Dent", "Rust", "Hole"], "B"),
        (["Dent", "Rust", "Hole"], "Rust"),
    ],
)
@pytest.mark.parametrize("kind", ["defect analysis", "DEFECT_ANALYSIS "])
def test_options_are_lettered_in_the_files_order(options, answer, kind, plan):
    question = {"Question": "Which?", "Options": options, "Answer": answer, "type": kind}
    (item,) = plan({"Acme/a/1.png": {"conversation": [question], "random_templates": None}}).items
    assert list(item.options.items()) == [("A", "Dent"), ("B", "Rust"), ("C", "Hole")]
    assert (item.answer, item.question_type) == ("B", "Defect Analysis")


def test_sources_are_named_in_any_case(monkeypatch):
    monkeypatch.setenv("MMAD_SOURCES", "visa, mvtec-loco,DS-MVTEC")
    assert read_settings().sources == ("MVTec", "MVTec-LOCO", "VisA")


@pytest.mark.parametrize("entry", ["text", {"conversation": ["text"]}, {"conversation": [[]]}])
def test_no_message_names_a_class(entry, plan):
    with pytest.raises(MMADError, match=r"should be an object with named fields\. Correct"):
        plan({"Acme/a/1.png": entry})


def manifest(*boxes):
    return {"Acme/a/1.png": {"width": 640, "height": 480, "gt_boxes": boxes}}


@pytest.mark.parametrize(
    ("box", "fault"),
    [
        ([300, 200, 40, 30], "COCO"),
        ([10, 200, 40, 200], "COCO"),
        ([0.1, 0.2, 0.5, 0.6], "from 0 to 1"),
        ([0.5, 0.5, 0.2, 0.1], "from 0 to 1"),
        ([100, 200, 900, 800], "outside the 640x480"),
        ([-50, 0, 10, 10], "outside"),
    ],
)
def test_true_boxes_that_cannot_be_pixels_are_named(box, fault, plan):
    with pytest.raises(MMADError, match=f"entry 'Acme/a/1.png': gt_boxes.0: .*{fault}"):
        plan(manifest(box), asks="boxes")


def test_the_official_manifest_is_taken_as_it_is(plan, monkeypatch):
    entries = manifest([100, 200, 900, 800])
    sha256 = hashlib.sha256(json.dumps(entries).encode()).hexdigest()
    monkeypatch.setitem(PINS, BOXES, Pin("main", sha256))
    assert plan(entries, asks="boxes").items[0].true_boxes == ((100, 200, 900, 800),)


def test_a_speck_in_the_corner_and_a_slight_overhang_are_pixels(plan):
    (item,) = plan(manifest([0, 0, 1, 1], [600.5, 400, 641.2, 480]), asks="boxes").items
    assert len(item.true_boxes) == 2
