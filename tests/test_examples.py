"""The examples, with a tiny model and a small root."""

import os
import runpy
import sys
from pathlib import Path
from unittest.mock import patch

import pytest
from live_runs import SCRIPTS, evaluate, run, scores, stored
from made_roots import make_root
from model_stand_in import ModelServer
from tiny_models import tiny_qwen2_5_vl, with_lora
from transformers import AutoModelForImageTextToText

import mmad_tasks
from mmad_tasks.dataset.generated import generated_root

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    return tiny_qwen2_5_vl(tmp_path_factory.mktemp("model"))


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MMAD_DATA", str(make_root(tmp_path / "data", images=2)))


def script(name, *arguments):
    """Its variables, once it has run."""
    with patch.object(sys, "argv", [name, *map(str, arguments)]), patch.dict(os.environ):
        return runpy.run_path(str(EXAMPLES / name))


def test_held_out(checkpoint, tmp_path):
    with_lora(AutoModelForImageTextToText.from_pretrained(checkpoint)).save_pretrained("adapter")
    Path("train.txt").write_text("D:\\MMAD\\VisA\\pcb\\test\\bad\\00001.png\r\n")
    status, printed = run(
        *(EXAMPLES / "held_out.sh", "adapter", "train.txt", "--gen_kwargs", "max_new_tokens=2"),
        cwd=tmp_path,
        env={"PATH": f"{SCRIPTS}{os.pathsep}{os.environ['PATH']}"},
    )
    assert status == 0, printed
    header, records = stored("results", "think_and_answer")
    assert [record["image"] for record in records] == ["DS-MVTec/nut/test/good/00000.png"] * 5
    assert (header["model"]["base"], header["protocol"]["size"]) == (str(checkpoint), [512, 512])


def test_yes_or_no(monkeypatch):
    monkeypatch.setenv("MMAD_DATA", generated_root("demo").name)
    with ModelServer(lambda request: "Yes, there is a flaw.") as server:
        result = scores(evaluate(server, "yes_or_no", folders=[EXAMPLES / "tasks"]), "yes_or_no")
    assert (result["accuracy"], result["recall"], result["overkill"]) == (50, 100, 100)
    assert {(request.text, len(request.urls)) for request in server.requests} == {
        (f"Does this {part} have a defect? Answer yes or no.", 1) for part in ("plate", "tag")
    }


def test_crop_and_ask_twice(checkpoint):
    run = script("crop_and_ask_twice.py", checkpoint, "mmad_anomaly_discrimination")["run"]
    assert (run.scores["replies"], run.scores["failed_requests"]) == (2, 0)
    assert mmad_tasks.read_run("results").scores == run.scores


def test_box_the_difference():
    run = script("box_the_difference.py")["run"]
    assert (run.info.box_format, run.info.box_format_from) == ("pixels", "probe")
    assert run.scores["mask_iou"] > 0.85


def test_training_loop(checkpoint):
    variables = script("training_loop.py", checkpoint, 2)
    assert variables["model"].training
    for step in (1, 2):
        images = {record.image for record in mmad_tasks.read_run(f"results/step-{step}").records}
        assert images == {"VisA/pcb/test/bad/00001.png"}


def test_grpo(checkpoint):
    pytest.importorskip("trl")
    state = script("grpo.py", checkpoint, 1)["trainer"].state
    assert state.global_step == 1
    assert 0 <= state.log_history[-1]["rewards/choice_reward/mean"] <= 1
