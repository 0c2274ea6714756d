"""Saved replies belong to what was asked: the model, its settings, the prompt and the images."""

import errno
import json
import os
import random
import shutil
from pathlib import Path
from unittest.mock import patch

import pytest
from command_line import mmad, mmad_json
from live_runs import evaluate, scores, stored, unfinished
from made_roots import failing_on, knows_the_answer
from model_stand_in import Refused
from PIL import Image, ImageFilter

from mmad_tasks.errors import MMADError

CHECK = 20  # Saved requests that a resumed run asks a server again.
ONE = "Image 7, question 2"


def always_wrong(request):
    return "Dent."


def asked(server, model, *arguments, **options):
    """How many requests an evaluation sends."""
    server.model, server.requests = model, []
    evaluate(server, *arguments, **options)
    return len(server.requests)


@pytest.mark.parametrize("backend", ["openai", "async_openai"])
def test_failed_requests_count_as_wrong_and_are_asked_again(
    backend, server, large_root, tmp_path, capsys
):
    server.model = failing_on("7, question 2")
    results = evaluate(server, output=tmp_path, backend=backend)
    assert (results["mmad"]["mmad"]["failed_requests"], scores(results)["no_answer"]) == (12, 2)
    assert len(server.requests) == 600
    assert "12 requests failed" in (printed := capsys.readouterr().out)
    assert "Bad day" in printed

    again = {"output": tmp_path, "backend": backend, "extra": ",timeout=99"}
    assert asked(server, knows_the_answer, **again) == CHECK + 12
    reused = stored(tmp_path)[0]["reused"]
    assert f"588 replies were reused, from {reused['first']}" in capsys.readouterr().out
    assert not unfinished(tmp_path)
    offline = mmad_json("score", tmp_path)  # The two attempts are one run.
    assert (offline["accuracy"], offline["reused_replies"]) == (100, 588)


def test_a_finished_run_is_never_reused(server, root, tmp_path):
    assert [asked(server, knows_the_answer, output=tmp_path) for _ in range(2)] == [40, 40]
    assert len(list(tmp_path.rglob("*_records_*"))) == 2


def test_a_finished_task_is_kept_until_the_whole_command_finishes(server, root, tmp_path):
    def model(request):
        return "A" if request.urls else failing_on(ONE)(request)

    assert [asked(server, model, "mmad,mmad_blind", tmp_path) for _ in range(3)] == [80, 21, 21]
    assert len(unfinished(tmp_path)) == 1


def test_another_model_under_the_same_name_starts_afresh(server, root, tmp_path, notices):
    asked(server, failing_on(ONE), output=tmp_path)
    (kept,) = unfinished(tmp_path)
    content = kept.read_bytes()
    assert asked(server, failing_on(ONE, otherwise=always_wrong), output=tmp_path) == 40 + 12
    assert "the model now gives other replies" in notices.text

    # Each of the two can still be finished.
    assert asked(server, always_wrong, output=tmp_path) <= 1 + 32 + 1
    assert not any(record["correct"] for record in stored(tmp_path)[1])
    assert kept.read_bytes() == content
    assert asked(server, knows_the_answer, output=tmp_path) == CHECK + 1
    assert all(record["correct"] for record in stored(tmp_path)[1])


@pytest.mark.parametrize("settings", ["temperature=1", None], ids=["sampled", "not told"])
def test_a_sampled_model_is_not_taken_for_another(settings, server, root, tmp_path):
    rng = random.Random(0)
    same = {"output": tmp_path, "gen_kwargs": settings, "extra": ",num_concurrent=1"}
    asked(server, failing_on(ONE, otherwise=lambda _: rng.choice("ABCD")), **same)
    assert CHECK < asked(server, lambda _: rng.choice("ABCD"), **same) <= 32 + 1
    assert stored(tmp_path)[0]["reused"]["count"] == 39


@pytest.mark.parametrize("saving", [False, True])
def test_the_cache_never_completes_another_models_run(saving, server, root, tmp_path):
    same = {"use_cache": str(tmp_path / "cache"), "output": saving and tmp_path / "out"}
    asked(server, failing_on(ONE), **same)
    server.model = always_wrong
    assert scores(evaluate(server, **same))["accuracy"] == 0
    assert scores(evaluate(server, **same))["accuracy"] == 0
    assert asked(server, always_wrong, **same) == (32 if saving else 0)  # For the first one's file.


def test_a_server_that_cannot_be_checked_gives_no_score_and_loses_nothing(server, root, tmp_path):
    asked(server, failing_on(ONE), output=tmp_path)
    with pytest.raises(MMADError, match="Bad day"):
        asked(server, failing_on("question"), output=tmp_path)
    assert asked(server, knows_the_answer, output=tmp_path) == CHECK + 1


def test_changed_images_are_asked_again_but_a_copy_resumes(server, root, tmp_path, monkeypatch):
    output = tmp_path / "out"
    asked(server, failing_on(ONE), output=output)
    blurred = shutil.copytree(root, tmp_path / "blurred")
    for path in blurred.rglob("*.png"):
        Image.open(path).filter(ImageFilter.BLUR).save(path)
    monkeypatch.setenv("MMAD_DATA", str(blurred))
    assert asked(server, knows_the_answer, output=output) == 40

    monkeypatch.setenv("MMAD_DATA", str(shutil.copytree(root, tmp_path / "scratch")))
    assert asked(server, knows_the_answer, output=output) == CHECK + 1
    assert "holds 2 runs" in mmad("score", output).err


@pytest.mark.parametrize("change", ["generation", "argument", "weights", "base"])
@pytest.mark.parametrize("cached", [False, True], ids=["resumed", "cached"])
def test_saved_replies_are_not_reused_by_another_run(change, cached, server, root, tmp_path):
    for name in ("adapter", "base"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "model.safetensors").write_text("old")
    config = {"base_model_name_or_path": str(tmp_path / "base")}
    (tmp_path / "adapter/adapter_config.json").write_text(json.dumps(config))
    output = tmp_path / "adapter/results"
    same = {"name": tmp_path / "adapter"}
    same |= {"use_cache": str(tmp_path / "cache")} if cached else {"output": output}
    counts = [asked(server, failing_on(ONE), **same) for _ in range(2)]
    assert counts == [40, CHECK + 1]

    if folder := {"weights": "adapter", "base": "base"}.get(change):
        (tmp_path / folder / "model.safetensors").write_text("newer")
    changed = {
        "generation": {"gen_kwargs": "top_p=0.5"},
        "argument": {"extra": ",enable_thinking_kwarg=True"},
    }
    assert asked(server, knows_the_answer, **same, **changed.get(change, {})) == 40
    if not cached:
        assert len(unfinished(output)) == 1  # The first run can still be finished.
        assert "holds 2 runs" in mmad("score", output).err


@pytest.mark.parametrize(("limit", "again"), [(99, 8), (16, 0), (8, 16)])
def test_another_token_limit_costs_only_the_replies_that_it_changes(
    limit, again, server, root, tmp_path
):
    def model(request):
        wanted = {"0": 50, "1": 10}.get(request.question[-2], 1)
        most = request.body["max_tokens"]
        return ("A", wanted) if wanted < most else ("", most, "length")

    asked(server, failing_on(ONE, otherwise=model), output=tmp_path, gen_kwargs="max_new_tokens=16")
    count = asked(server, model, output=tmp_path, gen_kwargs=f"max_new_tokens={limit}")
    assert count == CHECK + 1 + again


def test_a_new_matcher_costs_no_reply(server, root, tmp_path, monkeypatch):
    asked(server, failing_on(ONE), output=tmp_path)
    monkeypatch.setattr("mmad_tasks.questions.kind.Questions.readers", {"matcher": 99})
    assert asked(server, knows_the_answer, output=tmp_path) == CHECK + 1


def test_a_trial_does_not_use_up_a_long_runs_replies(server, root, tmp_path):
    asked(server, failing_on(ONE), output=tmp_path)
    asked(server, knows_the_answer, output=tmp_path, limit=10)
    assert asked(server, knows_the_answer, output=tmp_path) == CHECK + 1


def test_requests_that_always_fail_do_not_hide_those_after_them(server, large_root, tmp_path):
    def model(request):
        if request.question in doomed or len(server.requests) > working:
            raise Refused(404, "Never" if request.question in doomed else "An outage")
        return knows_the_answer(request)

    same = {"output": tmp_path, "extra": ",num_concurrent=1"}
    asked(server, knows_the_answer, extra=same["extra"])
    doomed, working = {request.question for request in server.requests[30:286]}, 330
    with pytest.raises(MMADError, match="An outage"):
        asked(server, model, **same)
    working = 10_000
    asked(server, model, **same)
    assert {record["text"] for record in stored(tmp_path)[1] if not record["correct"]} == doomed
    assert len(doomed) == 256


def test_tasks_that_share_requests_pay_for_them_once(server, large_root):
    results = evaluate(server, "mmad,mmad_lite,mmad_defect_analysis")
    assert len(server.requests) == 600
    assert [scores(results, task)["accuracy"] for task in results["mmad"]] == [100] * 3


@pytest.mark.parametrize(("refused", "count"), [("Image 7,", 5), ("7, question 2", 12)])
def test_a_few_rejected_requests_are_final(refused, count, server, large_root, tmp_path):
    server.model = failing_on(refused, status=400)
    ours = evaluate(server, output=tmp_path)["mmad"]["mmad"]
    is_final = count <= 6
    assert (ours["rejected_requests"], ours["failed_requests"]) == (
        (count, 0) if is_final else (0, count)
    )
    assert ("DS-MVTec/nut/test/bad/00007.png" in ours["summary"]) == is_final
    assert bool(unfinished(tmp_path)) != is_final
    offline = mmad_json("score", tmp_path)
    assert (offline["failed_requests"], offline["no_answer"]) == (
        ours["failed_requests"],
        pytest.approx(count / 6),
    )


def test_a_spent_balance_is_no_rejection(server, large_root, tmp_path):
    def model(request):
        if ONE in request.question:
            raise Refused(400, "Your credit balance is too low")
        return "A"

    server.model = model
    assert evaluate(server, output=tmp_path)["mmad"]["mmad"]["failed_requests"] == 1


def test_a_full_disk_stops_the_run_and_keeps_what_was_saved(server, large_root, tmp_path):
    def with_little_room(path, mode="r", *arguments, **options):
        if mode == "a" and path.exists() and path.stat().st_size > 40_000:
            os.truncate(path, 40_000)  # Which tears a line.
            raise OSError(errno.ENOSPC, "No space left on device")
        return real_open(path, mode, *arguments, **options)

    real_open = Path.open
    with patch.object(Path, "open", with_little_room), pytest.raises(MMADError, match="No space"):
        asked(server, knows_the_answer, output=tmp_path)
    whole_lines = unfinished(tmp_path)[0].read_text().count("}}")
    assert 100 < whole_lines < 600
    assert scores(evaluate(server, output=tmp_path))["accuracy"] == 100
    assert stored(tmp_path)[0]["reused"]["count"] == whole_lines
