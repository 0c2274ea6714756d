"""When requests are sent to a server: the window, the prompt cache, waiting and giving up."""

import itertools
import json
import signal
import threading
import time
from collections import Counter

import pytest
from live_runs import evaluate, scores, stored, unfinished
from made_roots import failing_on, knows_the_answer
from model_stand_in import Refused
from release_0_1.make import sent

from mmad_tasks.errors import MMADError
from mmad_tasks.models.api.caching import caching_of
from mmad_tasks.models.api.trouble import Retrying, Trouble

MARKS = {"gpt-5.6-sol": "prompt_cache_breakpoint", "claude-sonnet-5": "cache_control"}


def patient(server, backoff=0):
    return f"model=m,base_url={server.url},api_key=EMPTY,retry_backoff_s={backoff}"


def saved(folder):
    return sum(len(path.read_text().strip().splitlines()) for path in unfinished(folder))


def test_a_slow_request_holds_up_no_other_and_each_reply_is_saved(server, root, tmp_path):
    first = threading.Lock()

    def model(request):
        if first.acquire(blocking=False):
            deadline = time.monotonic() + 60
            while saved(tmp_path) < 39 and time.monotonic() < deadline:
                time.sleep(0.02)
            return knows_the_answer(request) if saved(tmp_path) == 39 else "Too late"
        return knows_the_answer(request)

    server.model = model
    assert scores(evaluate(server, output=tmp_path, extra=",num_concurrent=2"))["no_answer"] == 0


def test_a_signal_ends_a_run_whose_requests_hang(server, root, tmp_path, monkeypatch):
    monkeypatch.setattr("mmad_tasks.models.api.asker._GRACE_SECONDS", 0.2)
    released = threading.Event()

    def model(request):
        if len(server.requests) == 11:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            released.wait(60)
        return "A"

    server.model, previous = model, signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            evaluate(server, output=tmp_path, extra=",num_concurrent=1")
    finally:
        signal.signal(signal.SIGINT, previous)
        released.set()
    assert saved(tmp_path) == 10


class Cache:
    """A prompt cache, in which a marked prefix can be read once its request has ended."""

    def __init__(self, mark):
        self.mark, self.held, self.writes, self.reads = mark, set(), Counter(), Counter()

    def __call__(self, request):
        parts = [part.get("text") or part["image_url"] for part in request.parts]
        ends = [n + 1 for n, part in enumerate(request.parts) if self.mark in part]
        marked = {json.dumps(parts[:end]) for end in ends}
        self.reads.update(marked & self.held)
        self.writes.update(marked - self.held)
        time.sleep(0.01)
        self.held |= marked
        return knows_the_answer(request)


@pytest.mark.parametrize(
    ("name", "task", "prefixes"),
    [
        ("gpt-5.6-sol", "mmad", 120 + 12),  # Each query, and each reference.
        ("claude-sonnet-5", "mmad_history", 120 + 12),
        ("claude-sonnet-5", "mmad_0shot", 120),
        ("gpt-5.6-sol", "mmad_anomaly_discrimination", 12),  # One question an image.
    ],
)
def test_a_shared_prefix_is_written_once_and_read(name, task, prefixes, server, large_root):
    server.model = cache = Cache(MARKS[name])
    assert scores(evaluate(server, task, name=name), task)["no_answer"] == 0
    assert list(cache.writes.values()) == [1] * prefixes
    assert cache.reads.keys() == cache.writes.keys()


def test_marks_change_no_prompt_and_go_if_they_are_refused(server, root, notices):
    def model(request):
        if "prompt_cache" in json.dumps(request.body):
            raise Refused(400, "Unknown parameter: 'prompt_cache_options'.")
        return "A"

    evaluate(server)
    plain, server.requests, server.model = server.requests, [], model
    results = evaluate(server, name="gpt-6-sol", extra=",num_concurrent=1")
    assert server.requests[0].body["prompt_cache_options"] == {"mode": "explicit"}
    assert (len(server.requests), scores(results)["no_answer"]) == (1 + 40, 0)
    assert set(map(sent, server.requests)) == set(map(sent, plain))
    assert "no cache marks" in notices.text


def test_other_images_fill_the_window_while_a_prefix_warms(server, large_root):
    everyone, count = threading.Barrier(8, timeout=30), itertools.count()
    server.model = lambda request: (next(count) >= 8 or everyone.wait() + 1) and "A"
    results = evaluate(server, name="gpt-6-sol", extra=",num_concurrent=8")
    assert (scores(results)["no_answer"], len(server.requests)) == (0, 600)
    assert len({request.urls[0] for request in server.requests[:8]}) == 8


def test_which_names_get_marks():
    marked = ["gpt-5.6-luna", "openai/gpt-6.1-sol", "azure/GPT-6", "gpt-5.10", "us.claude-opus-5"]
    plain = ["gpt-5.5", "gpt-4o", "gpt-35-turbo", "gpt-oss-120b", "minigpt-7b", "gemini-4", "qwen"]
    assert [name for name in marked + plain if caching_of(name).mark] == marked


@pytest.mark.parametrize(
    "refusal",
    [
        Refused(429, "No more", code="insufficient_quota"),
        Refused(401, "No more"),
        Refused(400, "No more credit"),
        Refused(503, "No more"),
    ],
    ids=lambda refusal: refusal.status,
)
def test_a_server_that_stops_answering_stops_the_run(refusal, server, large_root, tmp_path):
    def model(request):
        if len(answered) >= 100:
            raise refusal
        answered.append(request)
        return knows_the_answer(request)

    server.model, answered = model, []
    with pytest.raises(MMADError, match=r"run has stopped.*No more"):
        evaluate(server, model_args=patient(server), output=tmp_path)
    assert saved(tmp_path) == len(answered)
    assert len(server.requests) < 100 + (300 if refusal.status == 503 else 100)

    with pytest.raises(MMADError, match="No more"):  # In the check of a resumed run.
        evaluate(server, model_args=patient(server), output=tmp_path)
    assert saved(tmp_path) == len(answered)


def test_a_wrong_key_is_not_tried_on_all_that_wait_for_a_prefix(server, large_root):
    server.model = failing_on("question", 401)
    with pytest.raises(MMADError, match="Bad day"):
        evaluate(server, name="gpt-6-sol")
    assert len(server.requests) < 100


@pytest.mark.parametrize("status", [401, 500])
def test_requests_that_fail_among_others_do_not(status, server, root):
    server.model = failing_on("question 2", status)
    assert evaluate(server)["mmad"]["mmad"]["failed_requests"] == 8


@pytest.mark.parametrize("status", [429, 502])
def test_an_outage_is_waited_out(status, server, root):
    def model(request):
        if len(server.requests) > 10 and time.monotonic() < outage.setdefault(
            "end", time.monotonic() + 0.5
        ):
            raise Refused(status, "Later")
        return knows_the_answer(request)

    server.model, outage = model, {}
    assert scores(evaluate(server, model_args=patient(server, 0.05)))["accuracy"] == 100
    assert len(server.requests) > 40


def test_default_waits_span_about_a_minute_once_and_follow_the_server():
    class Clock(list):
        wait = list.append

    def waits(retrying, retry_after=0):
        def work():
            raise Trouble("Down", 503, retry_after=retry_after)

        with pytest.raises(Trouble):
            retrying.call(work, clock := Clock())
        return clock

    retrying = Retrying(max_retries=5, backoff=1)
    assert 60 < sum(waits(retrying)) < 70
    assert waits(retrying) == []
    assert waits(Retrying(5, 1), retry_after=30) == [30, 30]
    assert waits(Retrying(5, 1), retry_after=90) == [90]
    assert waits(Retrying(5, 1), retry_after=3600) == []


def test_the_time_that_a_server_hangs_counts_as_waiting(monkeypatch):
    attempts = []
    monkeypatch.setattr("mmad_tasks.models.api.trouble.monotonic", lambda: 600 * len(attempts))

    def hanging():
        attempts.append(1)
        raise Trouble("Request timed out")

    with pytest.raises(Trouble):
        Retrying(5, 0).call(hanging, threading.Event())
    assert len(attempts) == 2


def test_a_throttled_request_keeps_its_turn_while_others_get_through():
    retrying, refusals = Retrying(max_retries=2, backoff=0), iter(range(50))

    def throttled():
        retrying.call(str, threading.Event())
        if next(refusals, None) is not None:
            raise Trouble("Slow down", 429)
        return "A"

    assert retrying.call(throttled, threading.Event()) == "A"


def test_the_users_timeout_holds(server, root, tmp_path):
    server.model = lambda request: time.sleep(4 * ("question 2" in request.question)) or "A"
    arguments = server.arguments().replace("max_retries=1", "max_retries=0,timeout=2")
    evaluate(server, model_args=arguments, limit=5, output=tmp_path)
    assert ["timed out" in x["reply"] for x in stored(tmp_path)[1]] == [0, 0, 1, 0, 0]


@pytest.mark.parametrize(
    "refusal", [(413, "No"), (400, "Exceeded limit on max bytes to request body")]
)
def test_too_large_a_body_names_the_way_to_smaller_images(refusal, server, root, monkeypatch):
    def model(request):
        if request.images[0].format != "JPEG" or "image/jpeg" not in request.urls[0]:
            raise Refused(*refusal)
        return knows_the_answer(request)

    server.model = model
    with pytest.raises(MMADError, match="LMMS_IMAGE_ENCODE_FORMAT=JPEG"):
        evaluate(server)
    monkeypatch.setenv("LMMS_IMAGE_ENCODE_FORMAT", "JPEG")
    assert scores(evaluate(server))["accuracy"] == 100
