"""`load_dataset` and the rewards, against what a run sends and scores."""

import json
import pickle
import shutil
from pathlib import Path

import datasets
import pytest
from live_runs import task_file
from made_roots import make_box_root, make_root

import mmad_tasks
from mmad_tasks.errors import MMADError
from mmad_tasks.rewards import box_reward, choice_reward

CASES = Path(__file__).parent / "cases"


@pytest.fixture(autouse=True)
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("MMAD_DATA", str(make_root(tmp_path / "data")))
    return tmp_path / "data"


def replies(name):
    return [json.loads(line)["reply"] or "" for line in (CASES / name).read_text().splitlines()]


def in_chat_form(texts):
    tool = [{"role": "assistant", "content": "B [1, 1, 2, 2]"}, {"role": "tool", "content": "C"}]
    contents = ([{"type": "text", "text": x}] if n % 2 else x for n, x in enumerate(texts))
    return [[*tool, {"role": "assistant", "content": content}] for content in contents]


@pytest.mark.parametrize(
    "protocol", [{}, {"system": "Hi.", "size": 40}, {"blind": True, "shots": 0}]
)
def test_rows_hold_what_a_run_sends_and_earn_what_it_scores(protocol, tmp_path):
    folder, texts, sent = task_file(tmp_path, protocol), iter(replies("choices.jsonl")), {}

    def model(request):
        sent[request.question] = request
        return next(texts)

    run = mmad_tasks.evaluate(model, "mine", include_path=folder)
    rows = mmad_tasks.load_dataset("mine", folder)
    for row in rows:
        request, images = sent[row["question"]], iter(row["images"])
        for part in (part for turn in row["prompt"] for part in turn["content"]):
            if part["type"] == "image":
                part.pop("text", None)
                part["image"] = next(images)
        assert row["prompt"] == request.messages
        assert row["options"] == list(request.options.values())
        assert all(row[x] == getattr(request, x) for x in ("key", "source", "category", "subtask"))
    given, expected = [x.reply for x in run.records], [float(x.correct) for x in run.records]
    assert 0 < sum(expected) < 40
    for completions in (given, in_chat_form(given)):
        assert choice_reward(completions=completions, **rows[:]) == expected


@pytest.mark.parametrize("box_format", ["1000", "pixels"])
def test_boxes_earn_what_a_run_scores(box_format, root, monkeypatch):
    make_box_root(root, {(2000 + n, 500): [[200, 100, 1000, 400]] for n in range(12)})
    monkeypatch.setenv("MMAD_BOX_FORMAT", box_format)
    texts = replies("boxes.jsonl")
    run = mmad_tasks.evaluate(lambda x: texts[len(x.key) % 2 + ord(x.key[-5]) % 20], "mmad_bbox")
    rows, reward = mmad_tasks.load_dataset("mmad_bbox"), box_reward(box_format)
    expected = [record.iou for record in run.records]
    assert any(expected)
    assert reward(completions=in_chat_form(x.reply for x in run.records), **rows[:]) == expected
    assert all(list(row["images"][-1].size) == row["sent_size"] for row in rows)


def test_options_may_be_a_mapping_as_in_a_record():
    options = [{"A": "Yes.", "B": "No.", "C": None}] * 3
    rewards = choice_reward(completions=["No.", "A", "C"], options=options, answer=["B"] * 3)
    assert rewards == [1, 0, 0]


def test_a_perfect_box_earns_one():
    row = {"true_boxes": [[[200, 100, 1000, 400]]], "size": [[2000, 500]], "sent_size": [[9, 9]]}
    assert box_reward("1000")(completions=["[100, 200, 500, 800]"], prompts=None, **row) == [1]
    with pytest.raises(MMADError, match="Choose from pixels"):
        box_reward("xyxy")


def test_images_are_read_only_with_their_row(root):
    shutil.move(root / "VisA", root / "elsewhere")
    rows = mmad_tasks.load_dataset().map(lambda row: {"solution": row["answer"]}).shuffle(seed=0)
    rows = pickle.loads(pickle.dumps(rows.filter(lambda x: x == "VisA", input_columns="source")))
    with pytest.raises(MMADError, match="not found"):
        rows[0]
    shutil.move(root / "elsewhere", root / "VisA")
    assert [image.size for image in rows[0]["images"]] == [(24, 16)] * 2
    rows.save_to_disk(root / "saved")
    assert datasets.load_from_disk(root / "saved")[0] == rows[0]
    turned = rows.map(lambda row: {"images": [x.resize((5, 5)) for x in row["images"]]})
    assert turned[0]["images"][0].size == (5, 5)


def test_history_has_no_dataset():
    with pytest.raises(MMADError, match="depend on replies"):
        mmad_tasks.load_dataset("mmad_history")


def test_the_rewards_honour_a_tasks_reasoning_tags(tmp_path):
    folder = task_file(tmp_path, {})
    with (folder / "mine.yaml").open("a") as file:
        file.write("\nreasoning_tags: [['[T]', '[/T]']]")
    reply = "[T]The answer is A.[/T] Most likely B, I think."
    run = mmad_tasks.evaluate(lambda _: reply, "mine", include_path=folder)
    rows = mmad_tasks.load_dataset("mine", folder)[:]
    expected = [float(answer == "B") for answer in rows["answer"]]
    assert choice_reward([reply] * 40, **rows) == expected == [x.correct for x in run.records]


def test_the_rows_of_several_tasks_can_be_joined():
    parts = [mmad_tasks.load_dataset(task) for task in ("mmad_cot", "mmad_defect_analysis")]
    assert datasets.concatenate_datasets(parts)[-1]["images"] == parts[1][-1]["images"]
