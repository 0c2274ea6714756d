"""Settings, annotation files and task files, on their way to a plan."""

import json

import pytest
from made_roots import make_root

from mmad_tasks.boxes.format_choice import as_declared
from mmad_tasks.core.identity import Model
from mmad_tasks.core.protocol import Protocol
from mmad_tasks.core.settings import read_settings
from mmad_tasks.errors import MMADError
from mmad_tasks.evaluation.plan import Plan
from mmad_tasks.evaluation.task_files import TASK_FOLDER, parse_protocol, protocol_of

KEY = "DS-MVTec/nut/test/good/00000.png"


@pytest.fixture
def questions(tmp_path, monkeypatch):
    monkeypatch.setenv("MMAD_DATA", str(make_root(tmp_path)))
    return tmp_path / "mmad.json"


def plan(task="mmad"):
    return Plan(protocol_of(task), read_settings())


def described(task="mmad"):
    return plan(task).describe(task=task, model=Model(name="m"))


def test_every_task_file_is_named_for_its_task_and_differs_from_the_others():
    names = [path.stem for path in TASK_FOLDER.glob("*.yaml")]
    assert len({protocol_of(name) for name in names}) == len(names) == 25
    assert all(f"task: {name}\n" in (TASK_FOLDER / f"{name}.yaml").read_text() for name in names)
    assert protocol_of("mmad") == Protocol()


@pytest.mark.parametrize(
    ("block", "message"),
    [
        ({"shot": 2}, "shot: There is no such key"),
        ({"references": "near"}, "'random' or 'similar'"),
        ({"subtask": "defects"}, "one of anomaly_discrimination"),
        ({"blind": True}, "needs shots: 0"),
        ({"asks": "boxes", "cot": True}, "boxes take only"),
    ],
)
def test_a_bad_protocol_is_explained(block, message):
    with pytest.raises(MMADError, match=f"task mine: .*{message}"):
        parse_protocol("mine", block)


@pytest.mark.parametrize(
    ("name", "value", "good"),
    [
        ("MMAD_SOURCES", "VisA,BTAD", "MVTec, MVTec-LOCO, VisA, GoodsAD"),
        ("MMAD_SEED", "1.5", "stored"),
        ("MMAD_MAX_PIXELS", "0", "1048576"),
        ("MMAD_MAX_PIXELS", "1e6", "whole number"),
        ("MMAD_BOX_SIZE", "-3", "official"),
        ("MMAD_BOX_FORMAT", "xyxy", "auto, pixels, 1000, 1000_yx, unit"),
    ],
)
def test_a_bad_setting_lists_the_good_ones(name, value, good, monkeypatch):
    monkeypatch.setenv(name, value)
    with pytest.raises(MMADError, match=f"{name}='{value}'.*{good}"):
        as_declared(described("mmad_bbox_demo"), read_settings().box_format)


def test_sources_narrow_the_run_without_changing_a_question(questions, monkeypatch):
    whole = plan().items
    monkeypatch.setenv("MMAD_SOURCES", "VisA, MVTec")
    assert plan().items == [item for item in whole if item.image.startswith(("DS-", "VisA"))]


def test_every_setting_that_can_move_a_score_moves_the_signature(questions, monkeypatch):
    def signatures():
        return tuple(described(task).signature for task in ("mmad_knowledge", "mmad_bbox_demo"))

    seen = [signatures()]
    for name, value in {
        "SOURCES": "VisA",
        "SEED": "1",
        "MAX_PIXELS": "9999",
        "BOX_SIZE": "600",
    }.items():
        monkeypatch.setenv(f"MMAD_{name}", value)
        seen.append(signatures())
    for path in (questions, questions.with_name("domain_knowledge.json")):
        path.write_text(path.read_text().replace("Dent", "Pit"))
        seen.append(signatures())
    assert len(set(seen)) == 7


@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8-sig", "\n"), ("utf-8", "\r\n"), ("utf-16", "\r\n")]
)
def test_a_file_as_windows_saves_it_is_the_same_data(encoding, newline, questions):
    clean, sha256 = plan(), described().data_sha256
    questions.write_text(questions.read_text(), encoding, newline=newline)
    assert (plan().items, described().data_sha256) == (clean.items, sha256)


def test_windows_separators_in_keys(questions):
    clean = plan()
    questions.write_text(questions.read_text().replace("/", "\\\\"))
    assert plan().items == clean.items


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda entry: entry.pop("conversation"), "conversation: Field required"),
        (lambda entry: entry.update(random_templates=[]), "random_templates is missing or empty"),
        (
            lambda entry: entry["conversation"][1].update(Answer="E"),
            "1: the right answer 'E' is not one of",
        ),
        (lambda entry: entry["conversation"][0].update(type="Other"), "type 'Other' is not one of"),
        (lambda entry: entry["conversation"][0].update(Options=["x"]), "0.Options"),
    ],
)
def test_a_malformed_entry_is_named(change, message, questions):
    entries = json.loads(questions.read_text())
    change(entries[KEY])
    questions.write_text(json.dumps(entries))
    with pytest.raises(MMADError, match=f"mmad.json, entry '{KEY}': .*{message}"):
        plan()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'{\n"a": {"conv', "line 2: not valid JSON"),
        (b"[]", "must be a JSON object"),
        (b'{"a": {}, "a": {}}', "'a' appears twice"),
        (b'{\n"caf\xe9": {}}', "line 2: not UTF-8"),
        (b"[" * 100_000, "recursion"),
    ],
    ids=range(5),
)
def test_a_malformed_file_is_named(content, message, questions):
    questions.write_bytes(content)
    with pytest.raises(MMADError, match=f"mmad.json.*{message}"):
        plan()


def test_only_the_files_of_the_chosen_items_are_needed(questions):
    for path in (questions.parent / "GoodsAD").rglob("test/*/*.png"):
        path.unlink()
    plan().require(plan().items[:15])
    plan("mmad_blind").require(plan("mmad_blind").items)
    with pytest.raises(MMADError, match=r"(?s)2 files.*00006\.png"):
        plan().require(plan().items)


def test_a_category_without_knowledge_is_named(questions):
    questions.with_name("domain_knowledge.json").write_text('{"MVTec": {"nut": {"good": "x"}}}')
    with pytest.raises(MMADError, match="no texts for MVTec-LOCO/box"):
        plan("mmad_knowledge").require(plan("mmad_knowledge").items)
