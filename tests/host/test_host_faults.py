"""Each workaround's reason, shown on a task that is not ours. If one fails, drop the workaround.

They also show that the host's own tasks behave as before.
"""

import importlib.metadata
import inspect
import json
import sys
from unittest.mock import Mock

import pytest
from live_runs import evaluate, run, task_manager
from made_roots import save_noise
from model_stand_in import Refused
from PIL import Image, ImageFile

from mmad_tasks.errors import MMADError
from mmad_tasks.workarounds.internals import check_host

TASK = """
task: theirs
dataset_path: json
dataset_kwargs: {data_files: {test: rows.json}}
test_split: test
doc_to_text: "Say {{n}}"
doc_to_visual: !function hooks.visual
doc_to_target: "{{n}}"
generation_kwargs: {max_new_tokens: 8}
metric_list: [{metric: exact_match, aggregation: mean, higher_is_better: true}]
"""


@pytest.fixture(scope="module")
def theirs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("theirs")
    save_noise(folder / "image.png")
    (folder / "theirs.yaml").write_text(TASK)
    (folder / "rows.json").write_text(json.dumps([{"n": f"word{n}"} for n in range(3)]))
    image = repr(str(folder / "image.png"))
    (folder / "hooks.py").write_text(
        f"from PIL import Image\ndef visual(doc): return [Image.open({image})]"
    )
    return {"tasks": "theirs", "folders": (folder,)}


def refuse(request):
    raise Refused(401, "No.")


def test_their_task_beside_ours_is_left_alone(server, root, theirs):
    server.model = lambda request: request.text.removeprefix("Say ")
    results = evaluate(server, **theirs | {"tasks": "theirs,mmad"}, name="qwen-grpo1")
    assert results["results"]["theirs"]["exact_match,none"] == 1
    assert list(results["mmad"]) == ["mmad"]
    sampled = [request.text for request in server.requests if "temperature" not in request.body]
    assert sorted(sampled) == ["Say word0", "Say word1", "Say word2"]
    assert ImageFile.LOAD_TRUNCATED_IMAGES


def test_the_host_scores_and_caches_failures_and_stores_the_key(server, theirs, tmp_path):
    server.model = refuse
    options = {"model_args": server.arguments().replace("EMPTY", "sk-plain"), **theirs}
    for _ in range(2):
        results = evaluate(server, use_cache=str(tmp_path), **options)
    assert len(server.requests) == 3
    assert results["results"]["theirs"]["exact_match,none"] == 0
    assert any(b"sk-plain" in path.read_bytes() for path in tmp_path.rglob("*.db"))


def test_the_hosts_cache_forgets_token_counts(server, theirs, tmp_path):
    server.model = lambda request: ("cut", 8)
    runs = [evaluate(server, use_cache=str(tmp_path), **theirs) for _ in range(2)]
    counts = [results["samples"]["theirs"][0]["token_counts"][0] for results in runs]
    assert (counts[0]["output_tokens"], counts[1]) == (8, None)


def test_the_host_stops_at_a_blank_line_encodes_each_time_and_recounts_usage(
    server, theirs, monkeypatch
):
    from lmms_eval.models.model_utils import usage_metrics

    saves, save = [], Image.Image.save
    monkeypatch.setattr(Image.Image, "save", lambda *a, **k: saves.append(save(*a, **k)))
    server.model = lambda request: "A"
    results = evaluate(server, **theirs)
    assert results["configs"]["theirs"]["generation_kwargs"]["until"] == ["\n\n"]
    assert len(saves) == 3
    usage_metrics._USAGE_HISTORY[0]["input_tokens"] += 100
    assert usage_metrics.get_running_totals()["input_tokens"] == 130


def test_the_host_does_not_pass_on_what_we_read_from_its_stack():
    from lmms_eval import evaluator

    parameters = inspect.signature(evaluator.evaluate).parameters
    assert "lm" in parameters
    assert not {"model_args", "evaluation_tracker"} & set(parameters)


def test_a_host_that_lacks_what_we_need_is_named_before_anything_is_asked(server, monkeypatch):
    from lmms_eval import evaluator

    monkeypatch.delattr("lmms_eval.models.model_utils.usage_metrics.is_budget_exceeded")
    monkeypatch.setattr(evaluator, "evaluate", lambda lm, task_dict, cli_args: None)
    check_host.cache_clear()
    with pytest.raises(MMADError, match=r"response_cache of .*evaluate, .*\.is_budget_exceeded"):
        evaluate(server, "mmad_demo")
    assert not server.requests


def test_the_hosts_command_is_left_as_it_was(server, root, monkeypatch, capsys):
    import lmms_eval.__main__ as host

    monkeypatch.setattr(host, "TaskManager", lambda *_, **__: task_manager())
    monkeypatch.setattr(host, "eval_logger", Mock())  # It would replace the process's log.
    flags = ["--model", "openai", "--model_args", server.arguments(), "--tasks", "mmad"]
    monkeypatch.setattr(sys, "argv", ["lmms_eval", *flags])
    make_table = host.make_table
    host.cli_evaluate()
    assert capsys.readouterr().out.split()[-4::2] == ["Signature:", "Records:"]
    assert host.make_table is make_table


def test_the_host_deals_an_images_questions_to_different_ranks():
    from lmms_eval.utils import create_iterator

    assert list(create_iterator(range(5), rank=1, world_size=2)) == [1, 3]


def test_the_host_has_no_lmms_eval_script_and_no_entry_point_for_tasks(tmp_path):
    scripts = importlib.metadata.distribution("lmms-eval").entry_points.names
    assert "lmms_eval" not in scripts
    status, printed = run("lmms-eval", "tasks", "list", cwd=tmp_path)
    assert (status, "mmmu" in printed, "mmad_bbox" in printed) == (0, True, False)


def test_the_host_exits_with_0_after_an_error_and_prints_the_token(tmp_path):
    token = {"HF_TOKEN": "hf_" + "made0up" * 4}
    arguments = ("--model", "dummy", "--tasks", "no_such_task")
    status, printed = run("lmms-eval", *arguments, cwd=tmp_path, env=token)
    assert (status, token["HF_TOKEN"] in printed) == (0, True)
    status, printed = run("lmms_eval", *arguments, cwd=tmp_path, env=token)
    assert (status, token["HF_TOKEN"] in printed) == (1, False)
