"""What release 0.1.0 stored still opens, and its tasks still send the same."""

import json
import shutil

import pytest
from command_line import mmad, mmad_json
from live_runs import evaluate, stored, unfinished
from made_roots import knows_the_answer
from release_0_1 import make

from mmad_tasks.dataset import annotations

SENT = json.loads((make.HERE / "sent.json").read_text())


@pytest.fixture(autouse=True)
def as_it_was(server, tmp_path, monkeypatch):
    for name, value in make.variables(tmp_path, server).items():
        monkeypatch.setenv(name, value)
    shutil.copytree(make.HERE / "out", tmp_path / "out")


@pytest.mark.parametrize("simple", [False, True], ids=["chat", "simple"])
def test_every_task_sends_the_same_text_and_pixels(simple, server):
    server.model = lambda request: "A"
    tasks = [name for name in SENT if " " not in name]
    evaluate("openai", ",".join(tasks), model_args=make.ARGUMENTS, force_simple=simple)
    before = {digest for task in tasks for digest in SENT[task + " simple" * simple].split()}
    assert set(map(make.sent, server.requests)) >= before
    added = [request for request in server.requests if make.sent(request) not in before]
    assert ["locate the defects" in request.text for request in added] == [True] * 6  # The probe.


@pytest.mark.parametrize("file", ["records", "samples"])
def test_its_runs_open(file, tmp_path):
    (path,) = tmp_path.rglob(f"*_{file}_mmad.jsonl")
    header, records = stored(tmp_path)
    scores = mmad_json("score", path)
    assert (scores["replies"], scores["failed_requests"], scores["no_answer"]) == (40, 1, 5)
    assert scores["signature"].startswith(header["signature"].removesuffix("matcher:1"))
    assert sum(record["correct"] for record in records) == 30
    assert "1 replies were cut off" in mmad("score", path).out

    (path,) = tmp_path.rglob(f"*_{file}_mmad_bbox.jsonl")
    (record,) = stored(tmp_path, "mmad_bbox")[1]
    assert mmad_json("score", path)["mask_iou"] == record["iou"] > 0.9
    mmad("submit", path, "-o", tmp_path / "bundle", "--trained-on", "none")
    assert "on a grid from 0 to 1000" in (tmp_path / "bundle/request.md").read_text()


def test_its_box_run_resumes_when_the_probe_finds_another_format(server, tmp_path):
    """Its one saved reply is asked again, and its file is used up."""
    from host.test_box_tasks import finds_red, is_benchmark

    server.model = lambda x: make.model(x) if is_benchmark(x) else finds_red("pixels")(x)
    evaluate("openai", "mmad_bbox", tmp_path / "out", model_args=make.ARGUMENTS)
    assert stored(tmp_path, "mmad_bbox")[0]["box_format"] == "pixels"
    assert [path.name[:-23] for path in unfinished(tmp_path)] == ["unfinished_mmad"]


@pytest.mark.parametrize("same_model", [True, False])
def test_its_unfinished_run_resumes(same_model, server, tmp_path):
    def model(request):
        if request.question == "Image 7, question 2?":
            return knows_the_answer(request)
        return make.model(request) if same_model else "Hole."

    server.model = model
    evaluate("openai", "mmad", tmp_path / "out", model_args=make.ARGUMENTS)
    names = [path.name[:-23] for path in unfinished(tmp_path)]
    if same_model:
        assert (len(server.requests), stored(tmp_path)[0]["reused"]["count"]) == (20 + 1, 39)
        assert sum(record["correct"] for record in stored(tmp_path)[1]) == 31
        assert names == ["unfinished_mmad_bbox"]
        assert "holds 2 runs" in mmad("score", tmp_path / "out").err  # Questions, and boxes.
    else:
        assert sum(record["correct"] for record in stored(tmp_path)[1]) == 1
        assert len(names) == 2


def test_a_saved_letter_is_not_paired_with_options_in_another_order(server, tmp_path, monkeypatch):
    path = tmp_path / "data/mmad.json"
    sha256, entries = annotations.sha256_of(path), json.loads(path.read_text())
    question = entries[make.SHRUNK]["conversation"][2]
    question["Options"] = dict(reversed(question["Options"].items()))  # 0.1 sorted them back.
    path.write_text(json.dumps(entries))
    monkeypatch.setattr(annotations, "sha256_of", lambda path: sha256)

    server.model = lambda x: knows_the_answer(x) if "n 2" in x.question else make.model(x)
    evaluate("openai", "mmad", tmp_path / "out", model_args=make.ARGUMENTS)
    header, records = stored(tmp_path)
    assert (header["reused"]["count"], sum(record["correct"] for record in records)) == (38, 31)
