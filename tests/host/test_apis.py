"""What is sent to a server, what is learnt from its refusals, and how its answers are read."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import pytest
from command_line import mmad, mmad_json
from live_runs import evaluate, scores, stored
from made_roots import failing_on, knows_the_answer
from model_stand_in import Refused

from mmad_tasks.core.responses import failure
from mmad_tasks.errors import MMADError
from mmad_tasks.models.description import describe, weights_of

SHAPES = json.loads((Path(__file__).parents[1] / "cases/api_responses.json").read_text())


def gpt_6(request):
    if "max_tokens" in request.body:
        message = "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."
        raise Refused(400, message, param="max_tokens")
    if request.body.get("temperature", 1) != 1:
        raise Refused(400, "Only the default (1) value is supported.", param="temperature")
    return knows_the_answer(request)


def claude(request):
    if "temperature" in request.body:
        raise Refused(400, "`temperature` is deprecated for this model.")
    return knows_the_answer(request)


def settings(request):
    return {name: x for name, x in request.body.items() if name not in ("model", "messages")}


def answer(usage=None, reason="stop", **message):
    return {"choices": [{"message": message, "finish_reason": reason}], "usage": usage}


@pytest.mark.parametrize("backend", [{}, {"force_simple": True}, {"backend": "async_openai"}])
def test_refused_defaults_are_adapted_once_and_recorded(backend, server, root, tmp_path, notices):
    server.model = gpt_6
    results = evaluate(server, output=tmp_path, extra=",num_concurrent=1", **backend)
    assert (scores(results)["accuracy"], len(server.requests)) == (100, 2 + 40)
    assert settings(server.requests[-1]) == {"max_completion_tokens": 2048}
    generation = stored(tmp_path)[0]["generation"]
    assert (generation["temperature"], generation["do_sample"]) == (None, True)
    assert "replies are sampled" in notices.text


def test_a_name_decides_no_parameter(server, root):
    evaluate(server, name="o3-gpt-5-grpo1", limit=1)
    assert settings(server.requests[0]) == {"max_tokens": 2048, "temperature": 0}


def test_sampled_replies_are_not_cached_and_never_become_greedy(server, root, tmp_path):
    server.model = claude
    for _ in range(2):
        server.requests.clear()
        evaluate(server, use_cache=str(tmp_path / "cache"))
        assert len(server.requests) >= 40

    server.model = failing_on("7, question 2", otherwise=claude)
    evaluate(server, output=tmp_path)
    server.model = knows_the_answer  # Which now takes a temperature.
    evaluate(server, output=tmp_path)
    header = stored(tmp_path)[0]
    assert (header["reused"]["count"], header["generation"]["temperature"]) == (39, None)


def test_a_refusal_that_only_mentions_a_parameter_changes_nothing(server, root, tmp_path):
    def model(request):
        if request.question == first:
            raise Refused(400, "Questions on temperature are against our policy")
        return "A"

    evaluate(server, limit=1)
    server.model, first = model, server.requests[0].question
    evaluate(server, output=tmp_path, extra=",num_concurrent=1")
    assert stored(tmp_path)[0]["generation"]["temperature"] == 0
    assert settings(server.requests[-1])["temperature"] == 0


def of_length(length, wording):
    def model(request):
        if 2600 + (limit := request.body["max_tokens"]) > length:
            raise Refused(400, wording.format(length, limit, max(1, length - limit + 1)))
        return reasoner(request)

    return model


def reasoner(request, tokens=6000):
    if request.body["max_tokens"] < tokens:
        return "<think>Hm", request.body["max_tokens"], "length"
    return f"<think>Hm</think>{knows_the_answer(request)}", tokens


EXACT = "This model's maximum context length is {} tokens. You requested 2600 in the messages, {}."
VAGUE = "The maximum context length is {}. You asked for {} output and at least {} input tokens."


RANGE = "max_tokens must be between 1 and 6400"
GEMINI = "maxOutputTokens is {1}, but the supported range is from 1 (inclusive) to 6401 (exclusive)"


@pytest.mark.parametrize(
    ("wording", "length"),
    [(EXACT, 9000), (VAGUE, 12000), (EXACT, 4096), (RANGE, 9000), (GEMINI, 9000)],
)
def test_our_limit_yields_to_the_models_length(wording, length, server, root, tmp_path):
    server.model = of_length(length, wording)
    results = evaluate(server, output=tmp_path, extra=",num_concurrent=1")
    assert scores(results)["accuracy"] == (100 if length > 8600 else 0)
    assert len(server.requests) <= 40 + 4
    generation = stored(tmp_path)[0]["generation"]
    assert generation["reasoning_limit"] == server.requests[-1].body["max_tokens"]


@pytest.mark.parametrize("opening", ["<think>", ""], ids=["tagged", "opened by the template"])
def test_a_reply_that_a_short_server_cut_off_is_asked_again(opening, server, root, tmp_path):
    def hard_at_times(request):
        text, *rest = reasoner(request, 6000 if "question 2" in request.question else 9)
        return text.replace("<think>", opening), *rest

    def short(request):
        of_length(6000, EXACT)(request)
        return hard_at_times(request)

    server.model = failing_on("Image 7", otherwise=short)
    assert scores(evaluate(server, output=tmp_path))["accuracy"] < 90
    server.model = hard_at_times
    assert scores(evaluate(server, output=tmp_path))["accuracy"] == 100
    assert mmad_json("score", tmp_path)["accuracy"] == 100  # The attempts are one run.


def test_a_stray_quote_in_the_generation_settings_sends_nothing(server, root):
    with pytest.raises(MMADError, match="until has swallowed top_k"):
        evaluate(server, gen_kwargs="until=That's all,top_k=3")
    assert not server.requests


def test_a_key_from_a_file_with_windows_line_ends(server, root, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-0123456789\r")
    evaluate(server, model_args=server.arguments().replace("api_key=EMPTY,", ""), limit=1)
    assert server.requests[0].key == "sk-0123456789"


@pytest.mark.parametrize("reason", ["abort", "error"])
def test_a_reply_that_the_server_broke_off_is_asked_again(reason, server, root):
    first = iter([("It is", 2, reason)])
    server.model = lambda request: next(first, None) or knows_the_answer(request)
    assert (scores(evaluate(server))["accuracy"], len(server.requests)) == (100, 41)


def test_a_spent_limit_is_no_rejection_of_the_content():
    message = "Error code: 400 - You have reached your specified API usage limits."
    assert failure(message).failure == "failed"
    assert failure("Error code: 400 - Flagged. No credits were charged.").failure == "rejected"


def test_a_system_prompts_file_vouches_for_no_weights_and_is_in_the_bundle(server, root, tmp_path):
    (file := tmp_path / "system.txt").write_text("Be brief, and don't guess.\n")
    remote = SimpleNamespace(generate_until=None)
    model = describe(remote, "gemini", f"model=m,system_prompt={file}")
    assert weights_of(remote, model, is_object=False) == "hidden"

    evaluate(server, output=tmp_path / "out", extra=f",system_prompt={file}")
    mmad("submit", tmp_path / "out", "-o", bundle := tmp_path / "b", "--trained-on", "none")
    assert "Be brief, and don't guess." in (bundle / "request.md").read_text()
    (tmp_path / "lmms_eval").write_text('#!/bin/sh\ncat "${4##*system_prompt=}"')
    (tmp_path / "lmms_eval").chmod(0o755)
    file.unlink()
    env = {"PATH": f"{tmp_path}:{os.defpath}"}
    sent = subprocess.check_output(["sh", "reproduce.sh"], cwd=bundle, env=env, text=True)
    assert sent == "Be brief, and don't guess."


@pytest.mark.parametrize(
    ("model", "given"),
    [
        (claude, "temperature=0"),
        (gpt_6, "max_tokens=9"),
        (of_length(4096, EXACT), "max_new_tokens=2048"),
    ],
)
def test_a_refused_setting_of_the_users_stops_the_run(model, given, server, root):
    server.model = model
    with pytest.raises(MMADError, match=r"refuses (temperature|max_tokens|the token limit) as you"):
        evaluate(server, gen_kwargs=given, limit=3)
    assert len(server.requests) == 3


def test_every_setting_is_sent(server, root, tmp_path):
    given = (
        "reasoning_effort=low,top_k=-1,repetition_penalty=1.1,temperature=0.7,until=END,"
        'max_new_tokens=9,chat_template_kwargs={"a": false, "b": 1}'
    )
    evaluate(server, output=tmp_path, limit=1, gen_kwargs=given, extra=",system_prompt=Be brief.")
    assert json.dumps(settings(server.requests[0]), sort_keys=True) == (
        '{"chat_template_kwargs": {"a": false, "b": 1}, "max_tokens": 9, "reasoning_effort": "low",'
        ' "repetition_penalty": 1.1, "stop": "END", "temperature": 0.7, "top_k": -1}'
    )
    assert server.requests[0].body["messages"][0] == {"role": "system", "content": "Be brief."}
    assert stored(tmp_path)[0]["generation"]["do_sample"] is True


@pytest.mark.parametrize(
    ("before", "message"),
    [
        ("system_prompt=You're an inspector,", "swallowed model, base_url"),
        ('api_key=sk-0123456789",', "swallowed model, base_url"),
        ("note=[1,", "swallowed model, base_url"),
        ("reasoning_effort=low,", "move it to --gen_kwargs"),
        ("api_base=http://127.0.0.1:9,", "address is base_url"),
    ],
)
def test_arguments_that_would_be_lost_send_nothing(before, message, server, root, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "EMPTY")
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    with pytest.raises(MMADError, match=message):
        evaluate(server, model_args=before + server.arguments())
    assert not server.requests


def test_an_automatic_batch_size_has_no_effect(server, root):
    assert scores(evaluate(server, batch_size="auto"))["accuracy"] == 100


def test_azure(server, root, monkeypatch):
    for name, value in {"KEY": "its key", "BASE": server.url[:-3], "VERSION": "2026-06-01"}.items():
        monkeypatch.setenv(f"AZURE_OPENAI_API_{name}", value)
    server.model = gpt_6
    assert scores(evaluate("openai", model_args="model=prod,azure_openai=True"))["accuracy"] == 100
    assert {(request.path, request.key) for request in server.requests} == {
        ("/openai/deployments/prod/chat/completions?api-version=2026-06-01", "its key")
    }


def test_claudes_marks_and_key_reach_an_anthropic_server(server, root, tmp_path, monkeypatch):
    monkeypatch.setenv("LITELLM_LOCAL_MODEL_COST_MAP", "True")  # Or it would download prices.
    pytest.importorskip("litellm")
    monkeypatch.setenv("OPENAI_API_KEY", "OpenAI's")
    monkeypatch.setenv("ANTHROPIC_API_KEY", "Anthropic's")

    def model(request):
        content = [
            {"type": "thinking", "thinking": "Hm.", "signature": ""},
            {"type": "text", "text": claude(request)},
        ]
        usage = {"input_tokens": 5, "output_tokens": 9}
        usage |= {"cache_read_input_tokens": 70, "cache_creation_input_tokens": 20}
        return {"model": "claude", "content": content, "stop_reason": "end_turn", "usage": usage}

    server.model = model
    arguments = f"model=anthropic/claude-sonnet-5,base_url={server.url[:-3]}"
    assert scores(evaluate("litellm", output=tmp_path, model_args=arguments))["accuracy"] == 100
    request = server.requests[-1]
    assert (request.path, request.key) == ("/v1/messages", "Anthropic's")
    images = [part for part in request.parts if part["type"] == "image"]
    assert images[-1]["cache_control"] == {"type": "ephemeral"}
    header, (record, *_) = stored(tmp_path)
    counts = [record[f"{name}_tokens"] for name in ("input", "cached", "cache_write")]
    assert (counts, record["reasoning"]) == ([95, 70, 20], "Hm.")
    assert header["generation"]["temperature"] is None


def test_litellm_is_asked_for_if_it_is_missing(server, root, monkeypatch):
    monkeypatch.setitem(sys.modules, "litellm", None)
    with pytest.raises(MMADError, match="pip install litellm"):
        evaluate(server, backend="litellm")


def test_every_shape_of_answer_is_read(server, root, tmp_path):
    shapes = [shape["response"] for shape in SHAPES]
    shapes += [answer(content="Error: a dent. The answer is B."), {"error": {"message": "Busy"}}]
    server.model = lambda request: shapes[int(request.question[-2])]
    evaluate(server, output=tmp_path, limit=5)
    assert [(x["letter"], x["reasoning"], x["failure"]) for x in stored(tmp_path)[1]] == [
        ("B", "Could be A.", None),
        ("B", "B", None),
        ("B", "B", None),
        ("B", "", None),
        (None, "", "failed"),
    ]
    assert mmad_json("score", tmp_path)["no_answer"] == 20


PROSE = Path(json.__file__).read_text()
UNFINISHED = {
    "tagged": {"content": "<think>Hm, A"},
    "apart": {"content": None, "reasoning_content": "A"},
    "hidden": {"content": ""},
    "opened by the template": {"content": PROSE},
}


@pytest.mark.parametrize("style", UNFINISHED)
def test_a_reasoning_model_finishes(style, server, root, tmp_path):
    def model(request):
        if (limit := request.body["max_tokens"]) < 6000:
            return answer({"completion_tokens": limit}, "length", **UNFINISHED[style])
        return f"Hm</think>{knows_the_answer(request)}", 6000

    server.model = model
    results = evaluate(server, output=tmp_path, extra=",num_concurrent=1")
    assert (scores(results)["accuracy"], len(server.requests)) == (100, 1 + 40)
    assert mmad_json("score", tmp_path)["usage"]["output_tokens"] == 2048 + 40 * 6000
    assert stored(tmp_path)[0]["generation"]["reasoning_limit"] == 32768


def test_reasoning_in_a_tasks_own_tags_finishes(server, root, tmp_path):
    def model(request):
        text, *rest = reasoner(request)
        return text.replace("<think>", "[T]").replace("</think>", "[/T]"), *rest

    (tmp_path / "mine.yaml").write_text(
        "task: mine\nclass: !function mmad_tasks.host.task.MMADTask\n"
        "reasoning_tags: [['[T]', '[/T]']]"
    )
    server.model = model
    assert scores(evaluate(server, "mine", folders=[tmp_path]), "mine")["accuracy"] == 100


def test_a_loop_stops_at_the_short_limit(server, root, tmp_path):
    server.model = lambda request: ("a dent and " * 700, request.body["max_tokens"], "length")
    summary = evaluate(server, output=tmp_path)["mmad"]["mmad"]["summary"]
    assert [request.body["max_tokens"] for request in server.requests] == [2048] * 40
    assert "40 replies were cut off at the limit of 2048" in summary
    assert "reasoning_limit" not in stored(tmp_path)[0]["generation"]


@pytest.mark.parametrize("loop", ["\n" * 2048, str(list(range(700)))], ids=len)
def test_few_requests_are_spent_on_a_loop_that_might_be_reasoning(loop, server, root):
    def model(request):
        time.sleep(0.05)
        return loop, request.body["max_tokens"], "length"

    server.model = model
    evaluate(server)
    assert sum(request.body["max_tokens"] > 2048 for request in server.requests) <= 5


def test_the_users_limit_holds_for_reasoning_and_its_replies_not_for_ours(server, root, tmp_path):
    server.model, cached = reasoner, {"use_cache": str(tmp_path / "cache")}
    (tmp_path / "mine.yaml").write_text(
        "task: mine\nclass: !function mmad_tasks.host.task.MMADTask\n"
        "generation_kwargs: {max_new_tokens: 2048}"
    )
    evaluate(server, gen_kwargs="max_new_tokens=2048", **cached)
    evaluate(server, "mine", folders=[tmp_path])
    assert [request.body["max_tokens"] for request in server.requests] == [2048] * 80
    assert scores(evaluate(server, **cached))["accuracy"] == 100
    assert scores(evaluate(server, gen_kwargs="max_new_tokens=3000", **cached))["accuracy"] == 0


def test_a_trial_tells_the_price(server, large_root, tmp_path):
    usage = {"prompt_tokens": 2000, "completion_tokens": 100}
    usage["prompt_tokens_details"] = {"cached_tokens": 1000}
    server.model = lambda request: answer(usage, content="A")
    summary = evaluate(server, name="gpt-4o", limit=20, output=tmp_path)["mmad"]["mmad"]["summary"]
    used = mmad_json("score", tmp_path)["usage"]
    # Its list prices for a million tokens: $2.50 in, $1.25 from the cache and $10 out.
    assert used["cost_usd"] == pytest.approx(20 * (2500 + 1250 + 1000) / 1e6)
    sent = sum(len(json.dumps(x.body, separators=(",", ":"))) for x in server.requests)
    assert (used["sent_bytes"], used["projected"]["sent_bytes"]) == (sent, 30 * sent)
    assert all(record["seconds"] > 0 for record in stored(tmp_path)[1])
    for text in (summary, mmad("score", tmp_path).out):
        assert "40,000 input tokens (20,000 from the cache), 2,000 output tokens" in text
        assert "Cost: $0.0950" in text
        assert "whole task of 600 requests: about" in text and "$2.85" in text


def test_a_whole_run_of_an_unknown_model_has_totals_only(server, root):
    summary = evaluate(server)["mmad"]["mmad"]["summary"]
    assert "400 input tokens" in summary and "$" not in summary and "Projected" not in summary
