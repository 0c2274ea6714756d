"""Failed requests, cut-off replies and secrets, in this process."""

import threading

import pytest
from live_runs import evaluate, scores, stored, unfinished
from lmms_eval.models import get_model
from made_roots import failing_on, knows_the_answer, save_noise
from model_stand_in import Refused

from mmad_tasks.errors import MMADError

KEY = "sk-test-0123456789abcdefghij"


@pytest.fixture(autouse=True)
def no_known_keys(monkeypatch):
    monkeypatch.setattr("mmad_tasks.secrets._known", set())


def test_an_output_path_that_cannot_be_written_stops_before_any_request(server, root):
    with pytest.raises(MMADError, match="Cannot write"):
        evaluate(server, output=root / "mmad.json")
    assert not server.requests


def test_without_an_output_path_the_user_is_told_first(server, root, notices):
    server.model = lambda request: "nothing will be kept" in notices.text and "Dent."
    assert scores(evaluate(server, limit=1))["no_answer"] == 0


def test_a_dead_endpoint_stops_early_with_its_message(server, large_root):
    server.model = failing_on("question")
    arguments = server.arguments().replace("max_retries=1", "max_retries=5")
    with pytest.raises(MMADError, match="Bad day for EMPTY"):
        evaluate(server, model_args=arguments)
    assert len(server.requests) <= 300


def test_saving_does_not_starve_a_wide_back_end(server, large_root, tmp_path):
    everyone = threading.Barrier(100, timeout=30)

    def model(request):
        everyone.wait()  # Unless 100 requests are always under way, this fails them.
        return knows_the_answer(request)

    server.model = model
    assert scores(evaluate(server, output=tmp_path, extra=",num_concurrent=100"))["accuracy"] == 100


def test_the_cache_keeps_no_failure_and_remembers_a_cut_off(server, root, tmp_path, monkeypatch):
    failing = failing_on("question 2")
    server.model = lambda request: (
        ("I see a rusty", 2048) if "n 1" in request.question else failing(request)
    )
    cached = {"use_cache": str(tmp_path / "cache")}
    assert scores(evaluate(server, **cached))["no_answer"] == 40
    failing, server.requests = knows_the_answer, []
    assert scores(evaluate(server, **cached))["no_answer"] == 20
    assert len(server.requests) == 20 + 8  # The first 20 show that the model is the same.
    assert scores(evaluate(server, **cached))["no_answer"] == 20
    assert len(server.requests) == 20 + 8

    server.requests.clear()
    save_noise(root / "VisA/pcb/test/bad/00004.png", seed=99)  # The prompts' text stays the same.
    evaluate(server, **cached)
    assert len(server.requests) == 20 + 5


def test_a_cut_off_reply_is_no_guess_and_no_failure(server, root, tmp_path, capsys):
    replies = [
        ("B. Since the surface", 16),
        ("Looking closely, the rusty patch and", 16),
        ("Looking closely, it seems rusty", 15),
        (None, 16),
        ("\ud800\x00", 1),
    ]
    server.model = lambda request: replies[int(request.question[-2])]
    results = evaluate(server, output=tmp_path, limit=5, gen_kwargs="max_new_tokens=16")
    records = stored(tmp_path)[1]
    assert [record["cut_off"] for record in records] == [True, True, False, True, False]
    assert [record["letter"] is None for record in records[:4]] == [False, True, False, True]
    assert results["mmad"]["mmad"]["failed_requests"] == 0
    assert "3 replies were cut off" in (printed := capsys.readouterr().out)
    assert "--gen_kwargs max_new_tokens=2048" in printed


@pytest.mark.parametrize(
    "backend", [{}, {"force_simple": True}, {"backend": "async_openai"}], ids=str
)
def test_the_servers_finish_reason_counts_below_our_limit(backend, server, root, tmp_path):
    replies = [(None, 9, "length"), ("I see a rusty", 9, "length"), (None, 0, "content_filter")]
    server.model = lambda request: replies[int(request.question[-2])]
    results = evaluate(server, output=tmp_path, limit=3, **backend)
    assert [(record["reply"], record["rule"]) for record in stored(tmp_path)[1]] == [
        ("", "cut_off"),
        ("I see a rusty", "cut_off"),
        ("", "empty"),
    ]
    assert results["mmad"]["mmad"]["failed_requests"] == 0


def test_a_failure_stays_a_miss_when_a_job_is_repeated(server, root, tmp_path, monkeypatch):
    monkeypatch.setenv("SLURM_JOB_ID", "7")
    server.model = failing_on("7, question 2")
    evaluate(server, use_cache=str(tmp_path))
    server.model, server.requests = knows_the_answer, []
    assert scores(evaluate(server, use_cache=str(tmp_path)))["accuracy"] == 100
    assert len(server.requests) == 20 + 1


def test_a_later_task_that_only_fails_is_given_up_and_the_first_keeps_its_results(
    server, large_root
):
    def model(request):
        if len(request.urls) > 1:
            raise Refused(400, "One image at most")
        return knows_the_answer(request)

    server.model = model
    results = evaluate(server, "mmad,mmad_0shot")
    assert scores(results, "mmad_0shot")["accuracy"] == 100
    assert results["mmad"]["mmad"]["failed_requests"] == 600
    assert len(server.requests) <= 600 + 256


def test_the_token_budget_and_the_usage_totals_span_the_rounds(server, large_root):
    results = evaluate(server, max_tokens=11 * 400, extra=",num_concurrent=1")
    assert len(server.requests) == results["usage"]["total"]["n_api_calls"] == 400
    assert results["mmad"]["mmad"]["failed_requests"] == 200


@pytest.mark.parametrize("as_object", [False, True])
@pytest.mark.parametrize("key", [KEY, f"odd@({KEY}"])
def test_no_key_is_stored(key, as_object, server, root, tmp_path, capsys):
    failing = failing_on("question 2")
    server.model = lambda request: request.key if "n 1" in request.question else failing(request)
    model, arguments = "openai", server.arguments().replace("EMPTY", key)
    if as_object:
        model, arguments = get_model(model).create_from_arg_string(arguments), ""
    evaluate(model, output=tmp_path / "out", model_args=arguments, use_cache=str(tmp_path / "out"))
    assert server.requests[0].key == key
    files = [path for path in (tmp_path / "out").rglob("*") if path.is_file()]
    assert unfinished(tmp_path)
    assert not [path for path in files if KEY.encode() in path.read_bytes()]
    assert KEY not in capsys.readouterr().out
