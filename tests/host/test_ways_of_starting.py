"""Every way of starting hides keys and exits truly, once the command names a task of ours."""

import pytest
from live_runs import evaluate, run, stored
from made_roots import failing_on, knows_the_answer

from mmad_tasks import read_run
from mmad_tasks.evaluation.same_model import FIRST_ASKED
from mmad_tasks.host.named_tasks import Named, named_tasks

KEY, TOKEN = "sk-test-0123456789abcdefghij", "hf_" + "made0up" * 4
OURS = "class: !function mmad_tasks.host.task.MMADTask\n"


@pytest.fixture(autouse=True)
def task_files(tmp_path, monkeypatch):
    files = {
        "tasks/base_yaml": OURS,
        "tasks/deep/mine.yaml": "include: ../base_yaml\ntask: mine\ntag: [suite]\n",
        "tasks/theirs.yaml": "task: theirs\ndataset_path: a/b\n",
        "tasks/lab.yaml": "group: lab\ntask: [mine, {task: mmad_0shot, task_alias: Zero}]\n",
        "tasks/all.yaml": "group: all\ntask: [all, mme, {group: inner, task: [lab]}]\n",
        "two.yaml": "- {tasks: mme}\n- {tasks: mine, include_path: tasks}\n",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("mmad_tasks.secrets._known", set())


@pytest.mark.parametrize(
    ("arguments", "ours", "only_ours"),
    [
        ("eval --model m --tasks=mmad_lite,mmad", ["mmad_lite", "mmad"], True),
        ("--task mmad,mme", ["mmad"], False),
        ("--tasks mmad_l*", ["mmad_lite"], False),
        ("--tasks mme,mmad_of_theirs --model mmad_hf", [], False),
        ("--tasks mine", [], False),
        ("--tasks suite --include_path tasks", ["mine"], True),
        ("--tasks theirs --include_path tasks", [], False),
        ("--tasks lab --include_path tasks", ["mine", "mmad_0shot"], True),
        ("--tasks all --include_path tasks", ["mine", "mmad_0shot"], False),
        ("--config two.yaml", ["mine"], False),
        ("--config two.yaml --tasks mmad", ["mmad"], True),
        ("--config absent.yaml --tasks", [], False),
    ],
)
def test_our_tasks_are_found_however_they_are_named(arguments, ours, only_ours):
    assert named_tasks(arguments.split()) == Named(ours, only_ours)


def files_with(secret, folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return [path.name for path in files if secret.encode() in path.read_bytes()]


def test_failed_requests_under_the_hosts_script_with_wandb(server, root, tmp_path):
    server.model = failing_on("Image 7", 401)
    arguments = f"api_key={KEY}," + server.arguments().replace("api_key=EMPTY,", "")
    flags = ("--model", "openai", "--model_args", arguments, "--output_path", "out")
    flags += ("--tasks", "mine", "--include_path", "tasks", "--verbosity", "INFO")
    env = {"HF_TOKEN": TOKEN, "WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false"}
    env |= {f"WANDB_{name}DIR": str(tmp_path) for name in ("", "CACHE_", "CONFIG_", "DATA_")}
    status, printed = run("lmms-eval", *flags, "--wandb_args", "project=p", cwd=tmp_path, env=env)
    assert (status, "5 requests failed" in printed) == (1, True), printed
    assert "'token': '[REDACTED]'" in printed
    assert any(name.endswith(".wandb") for name in files_with("--model_args", tmp_path))
    for secret in (KEY[:5], KEY[-12:], TOKEN):
        assert (secret in printed, files_with(secret, tmp_path)) == (False, [])


def test_the_launcher_of_one_process_prints_no_key_after_a_failure(server, root, tmp_path):
    server.model = failing_on("Image 7")
    flags = ("--model", "openai", "--model_args", server.arguments().replace("EMPTY", KEY))
    flags += ("--tasks", "suite", "--include_path", "tasks")
    launch = ("accelerate", "launch", "--num_processes", 1, "-m", "lmms_eval")
    status, printed = run(*launch, *flags, cwd=tmp_path)
    assert status and "5 requests failed" in printed and KEY not in printed, printed


def test_a_command_without_an_output_path_loses_no_reply(server, root, tmp_path):
    flags = ("--model", "openai", "--model_args", server.arguments(), "--tasks", "mmad")
    env = {"XDG_STATE_HOME": str(tmp_path / "state")}
    server.model = failing_on("Image 7")
    assert run("lmms_eval", *flags, cwd=tmp_path, env=env)[0] == 1

    server.model, asked = knows_the_answer, len(server.requests)
    status, printed = run("lmms_eval", *flags, cwd=tmp_path, env=env)
    assert (status, "35 replies were reused" in printed) == (0, True), printed
    assert len(server.requests) - asked == 5 + FIRST_ASKED
    assert read_run(tmp_path / "state").scores["accuracy"] == 100


def test_a_model_that_fails_to_load_under_python_m_with_a_config(tmp_path):
    (tmp_path / "run.yaml").write_text(
        f"model: no-{KEY}\ntasks: lab\ninclude_path: tasks\nenv: {{MY_API_KEY: {KEY}}}\n"
    )
    status, printed = run("python", "-m", "lmms_eval", "--config", "run.yaml", cwd=tmp_path)
    assert (status, "no-[REDACTED]" in printed, KEY in printed) == (1, True, False), printed


FULL_DISK = """
import builtins
from mmad_tasks.host.script import main

def full(path, *args, real=builtins.open, **options):
    if "_samples_mmad_demo" in str(path) and path.exists():
        raise OSError(28, "No space left on device")
    return real(path, *args, **options)

builtins.open = full
main()
"""


def test_first_contact_is_brief_and_a_samples_log_cut_short_is_a_failure(root, tmp_path):
    flags = ("--model", "dummy", "--tasks", "mmad_lite,mmad,mmad_demo", "--log_samples")
    status, printed = run("python", "-c", FULL_DISK, *flags, "--output_path", "out", cwd=tmp_path)
    assert (status, printed.count("Could not write all of")) == (1, 1), printed
    lines = printed.splitlines()
    assert lines[0] == "mmad: Loading lmms-eval and the model for mmad_lite, mmad, mmad_demo."
    assert "INFO" not in printed and "Postprocessing" not in printed
    signed = [line.split("|")[0] for line in lines if line.startswith("Signature: ")]
    assert signed == [f"Signature: task:{name}" for name in ("mmad_lite", "mmad", "mmad_demo")]
    table = [line.split()[:2] for line in lines if "accuracy  " in line][-3:]
    assert table == [[name, "accuracy"] for name in ("mmad_lite", "mmad", "mmad_demo")]


@pytest.mark.parametrize("tasks", ["mmad,mmad_object_analysis", "mmad_object_analysis,mmad"])
def test_a_fractional_limit_takes_its_share_of_each_task(tasks, server, root, tmp_path):
    results = evaluate(server, tasks, tmp_path / "out", limit=0.5)
    for task, half in {"mmad": 20, "mmad_object_analysis": 6}.items():
        assert len(stored(tmp_path, task)[1]) == len(results["samples"][task]) == half
        assert results["n-samples"][task]["effective"] == half
