"""reproduce.sh is run by a real shell, and must repeat the run."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from unittest.mock import Mock, patch

import pytest
from command_line import mmad
from live_runs import SCRIPTS, evaluate, stored
from made_roots import knows_the_answer, make_box_root, make_root
from model_stand_in import ModelServer
from tiny_models import tiny_smolvlm

from mmad_tasks.command.submit.reproduce import reproduce_script
from mmad_tasks.core.identity import Model
from mmad_tasks.core.protocol import Protocol
from mmad_tasks.evaluation.task_files import TASK_FOLDER
from mmad_tasks.runs.run import RunInfo
from mmad_tasks.workarounds.command_run import without_its_tasks

OLD, NEW = "a" * 40, "b" * 40
TELLS = "import json, os, sys; print(json.dumps([sys.argv, dict(os.environ)]))"


@pytest.fixture
def server(tmp_path, monkeypatch):
    root = make_box_root(make_root(tmp_path / "my 'data'"), {(640, 480): [(10, 20, 300, 200)]})
    monkeypatch.setenv("MMAD_DATA", str(root))
    monkeypatch.setenv("OPENAI_API_KEY", "EMPTY")
    with ModelServer(lambda x: knows_the_answer(x) if x.options else "[9, 9, 99, 99]") as server:
        yield server


def handed_over(script, folder, **variables):
    """The arguments and the environment that `lmms_eval` gets in a shell with other settings."""
    (folder / "lmms_eval").write_text(f"#!{sys.executable}\n{TELLS}")
    (folder / "lmms_eval").chmod(0o755)
    env = {"PATH": f"{folder}:{SCRIPTS}:{os.defpath}", "TMPDIR": str(folder), **variables}
    env |= {"MMAD_SOURCES": "GoodsAD", "MMAD_SEED": "9", "OPENAI_API_BASE": "http://127.0.0.1:9"}
    return json.loads(subprocess.check_output(["sh", "-c", script], cwd=folder, env=env))


def repeat(folder, monkeypatch):
    """The host's command runs in this process, which saves loading it again."""
    import lmms_eval.__main__ as host

    assert mmad("submit", folder / "out", "-o", folder / "b", "--trained-on", "none").status == 0
    script = (folder / "b/reproduce.sh").read_text()
    argv, env = handed_over(script, folder / "b", OPENAI_API_KEY="EMPTY")
    monkeypatch.chdir(folder / "b")
    monkeypatch.setattr(sys, "argv", [*argv, "--verbosity", "DEBUG"])  # So that errors are raised.
    monkeypatch.setattr(host, "eval_logger", Mock())  # It would replace the process's log.
    with patch.dict(os.environ, env, clear=True), without_its_tasks(TASK_FOLDER):
        host.cli_evaluate()
    return folder / "b/results"


@pytest.mark.parametrize(
    ("task", "variables", "options"),
    [
        ("mmad", {"MMAD_SEED": "3"}, {"gen_kwargs": "temperature=1", "limit": 0.3, "offset": 5}),
        ("mmad", {"MMAD_EXCLUDE": "train.txt"}, {"limit": 13, "offset": 2}),
        ("mmad_cot", {"MMAD_SOURCES": "VisA"}, {"system_instruction": "Don't $guess."}),
        ("mine", {"MMAD_MAX_PIXELS": "1024"}, {"gen_kwargs": "max_new_tokens=99", "limit": 4}),
        ("mmad_bbox", {"MMAD_BOX_SIZE": "640", "MMAD_BOX_FORMAT": "1000_yx"}, {}),
    ],
)
def test_it_sends_the_same_requests(task, variables, options, server, tmp_path, monkeypatch):
    (tmp_path / "mine.yaml").write_text(
        "task: mine\nclass: !function mmad_tasks.host.task.MMADTask\nmetadata: {version: 7}\n"
        "protocol: {shots: 2, size: [32, 24]}\ngeneration_kwargs: {until: [END, 'a, b']}\n"
        "reasoning_tags: [[<scratch>, </scratch>]]\n"
    )
    monkeypatch.chdir(tmp_path)
    (tmp_path / "train.txt").write_text("VisA/*")
    for name, value in (variables | {"OPENAI_API_BASE": server.url}).items():
        monkeypatch.setenv(name, value)
    out = tmp_path / "out"
    evaluate("openai", task, out, (tmp_path,), model_args="model=prod-o3", **options)
    first, server.requests = server.requests, []
    again = repeat(tmp_path, monkeypatch)

    bodies = [
        sorted(json.dumps(x.body, sort_keys=True) for x in y) for y in (first, server.requests)
    ]
    assert bodies[0] == bodies[1]
    headers = [stored(folder, task)[0] for folder in (out, again)]
    for name in ("signature", "generation", "records", "reasoning_tags"):
        assert headers[0][name] == headers[1][name]


@pytest.fixture
def hub_cache(tmp_path):
    repository = tmp_path / "hub/models--lab--tiny"
    (repository / "refs").mkdir(parents=True)
    (repository / "refs/main").write_text(OLD)
    return repository


def test_a_sampled_hub_model_gives_the_same_replies_after_a_push(
    server, hub_cache, tmp_path, monkeypatch
):
    shutil.copytree(tiny_smolvlm(tmp_path / "tiny"), hub_cache / "snapshots" / OLD)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(hub_cache.parent))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    options = {"gen_kwargs": "temperature=1,max_new_tokens=4", "torch_random_seed": 5, "limit": 10}
    arguments = "pretrained=lab/tiny"
    evaluate("mmad_hf", output=tmp_path / "out", model_args=arguments, batch_size=2, **options)
    (hub_cache / "refs/main").write_text(NEW)  # Which is not in the cache.
    folders = (tmp_path / "out", repeat(tmp_path, monkeypatch))
    first, again = ([record["reply"] for record in stored(x)[1]] for x in folders)
    assert first == again and len(set(first)) > 5


def test_a_back_end_that_takes_no_revision_gets_that_commits_folder(hub_cache, tmp_path):
    (hub_cache / "snapshots" / OLD).mkdir(parents=True)
    arguments = {"pretrained": "lab/tiny", "max_pixels": 9}
    model = Model(name="lab/tiny", backend="qwen2_5_vl", arguments=arguments, revision=OLD)
    script = reproduce_script(RunInfo(task="mmad", protocol=Protocol(), model=model))
    argv, _ = handed_over(script, tmp_path, HF_HUB_CACHE=str(hub_cache.parent), HF_HUB_OFFLINE="1")
    assert argv[4] == f"max_pixels=9,pretrained={Path(hub_cache, 'snapshots', OLD)}"


def test_a_probed_format_does_not_change_the_hint():
    probed = {"box_format": "unit", "box_format_from": "probe", "model": Model(name="m")}
    info = RunInfo(task="mmad_bbox", protocol=Protocol(asks="boxes"), **probed)
    assert "MMAD_BOX_FORMAT=unit" in reproduce_script(info)
    assert "MMAD_BOX_FORMAT=auto" in reproduce_script(replace(info, box_hint="Use a grid."))


def test_a_temperature_that_release_0_1_recorded_as_dropped_is_given_again():
    generation = {"max_new_tokens": 9, "temperature": None, "do_sample": True, "until": []}
    info = RunInfo(task="mmad", protocol=Protocol(), model=Model(name="m"), generation=generation)
    assert "--gen_kwargs max_new_tokens=9,do_sample=True,temperature=1 " in reproduce_script(info)
