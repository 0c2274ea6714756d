"""A built wheel, installed in a new environment and used outside the checkout."""

import json
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest
from live_runs import SCRIPTS, stored
from model_stand_in import ModelServer

IN_PYTHON = """
import sys
from lmms_eval.evaluator import simple_evaluate
simple_evaluate(model="openai", model_args=sys.argv[1], tasks=["mmad_demo"])
"""


def call(*command, cwd):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def scripts(tmp_path_factory):
    """The new environment borrows this one's libraries, but not its editable install."""
    folder = tmp_path_factory.mktemp("wheel")
    project = Path(__file__).parents[1]
    call(sys.executable, "-m", "build", "--no-isolation", "-o", folder, project, cwd=folder)
    venv.create(folder / "env", with_pip=True)
    python = folder / "env/bin/python"
    call(python, "-m", "pip", "install", "--no-deps", *folder.glob("*.whl"), cwd=folder)
    (site_packages,) = folder.glob("env/lib/*/site-packages")
    (site_packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    code = "from mmad_tasks.evaluation.task_files import TASK_FOLDER; print(TASK_FOLDER)"
    assert call(python, "-c", code, cwd=folder).startswith(str(site_packages))
    return python.parent


@pytest.mark.parametrize(
    "way",
    [
        [SCRIPTS / "lmms-eval"],
        ["-m", "lmms_eval"],
        [SCRIPTS / "accelerate", "launch", "-m", "lmms_eval"],
    ],
    ids=["lmms-eval", "python -m", "accelerate"],
)
def test_the_hosts_commands_find_our_tasks(way, scripts, tmp_path):
    arguments = ("--model", "dummy", "--tasks", "mmad_demo")
    assert "from 28 replies" in call(scripts / "python", *way, *arguments, cwd=tmp_path)


def test_simple_evaluate_finds_our_tasks(scripts, tmp_path):
    with ModelServer() as server:
        printed = call(scripts / "python", "-c", IN_PYTHON, server.arguments(), cwd=tmp_path)
    assert "from 28 replies" in printed


def test_our_script_lists_our_tasks_with_the_hosts(scripts, tmp_path):
    listed = call(scripts / "lmms_eval", "tasks", "list", cwd=tmp_path).split()
    assert {"mmad", "mmad_bbox_probe", "mmmu"} <= set(listed)


def test_from_a_run_to_its_score_and_report(scripts, tmp_path):
    with ModelServer() as server:
        model = ("--model", "openai", "--model_args", server.arguments())
        call(
            scripts / "lmms_eval",
            *model,
            "--tasks",
            "mmad_demo",
            "--output_path",
            "out",
            cwd=tmp_path,
        )
    (results,) = tmp_path.rglob("*_results.json")
    live = json.loads(results.read_text())["results"]["mmad_demo"]["accuracy,none"]
    offline = json.loads(call(scripts / "mmad", "score", "out", "--json", cwd=tmp_path))
    assert (offline["accuracy"], offline["signature"]) == (
        live,
        stored(tmp_path, "mmad_demo")[0]["signature"],
    )
    call(scripts / "mmad", "report", "out", "-o", "report.html", cwd=tmp_path)
    assert f"{live:.2f}" in (tmp_path / "report.html").read_text()
