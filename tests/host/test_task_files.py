"""A user's task file: each key is honoured or refused."""

import pytest
from live_runs import evaluate

from mmad_tasks.errors import MMADError
from mmad_tasks.evaluation.task_files import TASK_FOLDER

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
