"""A user's task file: each key is honoured or refused."""

import pytest
from live_runs import evaluate, run

from mmad_tasks.errors import MMADError
from mmad_tasks.evaluation.task_files import TASK_FOLDER, protocol_of
from mmad_tasks.host.named_tasks import named_tasks

HEAD = "task: mine\nclass: !function mmad_tasks.host.task.MMADTask\n"


@pytest.mark.parametrize(
    ("line", "instead"),
    [
        ("process_docs: !function os.getcwd", "MMAD_ONLY or MMAD_EXCLUDE"),
        ("test_split: held_out", "MMAD_ONLY"),
        ("doc_to_text: Look.", "prompt, system or history"),
        ("description: Look.", "prompt"),
        ("lmms_eval_specific_kwargs: {default: {pre_prompt: Look.}}", "prompt"),
        ("doc_to_visual: image", "size"),
        ("dataset_path: my/data", "MMAD_DATA"),
        ("shots: 4", "Indent it under protocol"),
        ("num_fewshot: 2", "shots"),
        ("metric_list: [{metric: exact_match}]", "read_run"),
        ("output_type: multiple_choice", "Remove it"),
        ("protocl: {shots: 2}", "takes task, class, protocol"),
    ],
)
def test_a_key_that_we_would_ignore_is_refused(line, instead, server, root, tmp_path):
    (tmp_path / "mine.yaml").write_text(HEAD + line)
    with pytest.raises(MMADError, match=f"{line.partition(':')[0]}: .*{instead}"):
        evaluate(server, "mine", folders=(tmp_path,))
    assert not server.requests


def test_the_hosts_keys_for_names_and_groups_work(server, root, tmp_path):
    (tmp_path / "mine.yaml").write_text(
        f"include: {TASK_FOLDER / 'mmad_0shot.yaml'}\ntask: mine\ntask_alias: Mine\ntag: lab\n"
        "num_fewshot: 0\ngeneration_kwargs:\nmetadata: {version: 7}\n"
    )
    (tmp_path / "both.yaml").write_text(
        "group: both\ngroup_alias: Both\ntask: [mine, {task: mmad, task_alias: Main}]\n"
        "aggregate_metric_list: [{metric: accuracy, weight_by_size: false}]\n"
    )
    results = evaluate(server, "both", folders=(tmp_path,), limit=5)["results"]
    assert [results[name]["alias"].strip(" -") for name in ("mine", "mmad")] == ["Mine", "Main"]
    assert results["both"]["accuracy,none"] == 100


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEAD + "protocol:\n  prompt: {{ query }} Look.", "mine.yaml, line 4: not valid YAML"),
        (HEAD + "protocol:\n  prompt: {{ query }}", "mine.yaml, line 4: not valid YAML"),
        (HEAD + "protocol:\n  system: Say: yes", "mine.yaml, line 4: not valid YAML"),
        (HEAD + "protocol:\n\tshots: 0", "mine.yaml, line 4: not valid YAML"),
        (HEAD + "task_alias: \x07", "mine.yaml: not valid YAML"),
        (HEAD + "task_alias: 2026-13-45", "mine.yaml: not valid YAML"),
        (HEAD + "include: absent.yaml", "mine.yaml includes absent.yaml"),
        (HEAD + "include: mine.yaml", "mine.yaml includes itself"),
        (HEAD + "protocol: {shots: 0}\nprotocol: {cot: true}", "line 4: protocol is set again"),
        (HEAD + "protocol:\n  shots: 0\n  shots: 2", "line 5: shots is set again"),
        ("task: mine\nprotocol: {shots: 0}", "Add `class: !function"),
        (HEAD.replace("mine", "other"), None),
    ],
)
def test_a_faulty_file_gives_one_message_in_python_and_for_the_command(text, message, tmp_path):
    (tmp_path / "mine.yaml").write_text(text)
    with pytest.raises(MMADError, match=message or "no task 'mine'"):
        protocol_of("mine", tmp_path)
    faults = named_tasks(["--tasks", "mine", "--include_path", str(tmp_path)]).faults
    assert (message in faults and "\n" not in faults) if message else not faults


def test_two_files_cannot_define_one_task_differently(tmp_path):
    (tmp_path / ".ipynb_checkpoints").mkdir()
    (tmp_path / ".ipynb_checkpoints/mine-checkpoint.yaml").write_text(HEAD)
    (tmp_path / "mine.yaml").write_text(HEAD + "protocol: {<<: {shots: 4}, shots: 2}")
    assert protocol_of("mine", tmp_path).shots == 2
    (tmp_path / "copy.yaml").write_text(HEAD)
    with pytest.raises(MMADError, match="both define the task mine"):
        protocol_of("mine", tmp_path)


def test_the_files_of_other_tasks_are_left_to_the_host(tmp_path):
    (tmp_path / "a.yaml").write_text("task: a\ndoc_to_text: x\ndoc_to_text: y")
    assert not named_tasks(["--tasks", "a,mmad", "--include_path", str(tmp_path)]).faults
    (tmp_path / "b.yaml").write_text("task: [")
    assert not named_tasks(["--tasks", "a", "--include_path", str(tmp_path)]).faults


@pytest.mark.parametrize("command", ["lmms_eval", "lmms-eval"])
def test_broken_yaml_ends_the_command_without_a_traceback(command, tmp_path):
    (tmp_path / "mine.yaml").write_text(HEAD + "protocol:\n  prompt: {{ query }}")
    flags = ("--model", "dummy", "--tasks", "mine", "--include_path", ".")
    status, printed = run(command, *flags, cwd=tmp_path)
    assert (status, "Traceback" in printed) == (1, False), printed
    assert "mmad: error: mine.yaml, line 4" in printed
