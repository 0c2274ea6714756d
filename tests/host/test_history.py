"""`mmad_history`, whose prompts hold the model's earlier replies."""

import re

import pytest
from live_runs import evaluate, scores, stored, task_file, unfinished
from made_roots import RIGHT
from model_stand_in import Refused

HEADING = "Followings are the previous questions and answers: \n"
ASKED = "Following is the question list: "


def asked(request):
    """The numbers of the image and of the question that is to be answered."""
    return tuple(map(int, re.findall(r"Image (\d+), question (\d)\?", request.text)[-1]))


def model(request):
    return "{} ({}.{})".format(RIGHT, *asked(request))


def shown(request):
    return re.findall(r"^Answer: (.*)", request.text, re.MULTILINE)


def failing(place, status):
    def failing(request):
        if asked(request) == place:
            raise Refused(status, "Not that one.")
        return model(request)

    return failing


@pytest.fixture(autouse=True)
def answering(server, root):
    server.model = model


def test_it_is_mmad_with_the_earlier_questions_and_replies(server):
    results = evaluate(server, "mmad,mmad_history")
    assert scores(results, "mmad_history")["accuracy"] == 100
    assert len(server.requests) == 40 + 32  # The tasks share each image's first request.
    plain = {asked(x): x for x in server.requests if HEADING not in x.text}
    for request in (x for x in server.requests if HEADING in x.text):
        image, number = asked(request)
        earlier = (plain[image, n] for n in range(number))
        turns = "".join(f"{x.text.split(ASKED)[1]}\nAnswer: {model(x)}\n" for x in earlier)
        bare = plain[image, number]
        assert request.parts[:-1] == bare.parts[:-1]
        assert request.parts[-1]["text"] == HEADING + turns + bare.parts[-1]["text"]


def test_reasoning_and_a_models_own_tokens_are_not_shown(server):
    replies = ["<think>B?</think> A <image><|image_pad|>", ("<think>Let me", 9, "length"), "A"]
    server.model = lambda request: replies[asked(request)[1]]
    evaluate(server, "mmad_history", limit=3, gen_kwargs="max_new_tokens=9")
    assert [shown(request) for request in server.requests] == [[], ["A"], ["A", ""]]


def test_reasoning_in_the_tasks_own_tags_is_not_shown(server, tmp_path):
    folder = task_file(tmp_path, {"history": True})
    with (folder / "mine.yaml").open("a") as file:
        file.write("\nreasoning_tags: [[<scratch>, </scratch>]]")
    server.model = lambda request: "<scratch>B?</scratch> A"
    evaluate(server, "mine", folders=[folder], limit=2)
    assert [shown(request) for request in server.requests] == [[], ["A"]]


def test_after_a_failure_the_rest_of_the_image_waits_for_the_next_attempt(server, tmp_path):
    server.model = failing((4, 2), 404)
    results = evaluate(server, "mmad_history", tmp_path / "out")
    assert results["mmad"]["mmad_history"]["failed_requests"] == 3
    assert not {(4, 3), (4, 4)} & set(map(asked, server.requests))

    server.model = model
    server.requests.clear()
    results = evaluate(server, "mmad_history", tmp_path / "out")
    assert scores(results, "mmad_history")["accuracy"] == 100
    assert stored(tmp_path, "mmad_history")[0]["reused"]["count"] == 37
    assert [asked(x) for x in server.requests[20:]] == [(4, 2), (4, 3), (4, 4)]  # After the check.
    assert shown(server.requests[-1]) == [f"{RIGHT} (4.{n})" for n in range(4)]
    assert not unfinished(tmp_path)


def test_a_rejected_question_is_left_out(server):
    server.model = failing((0, 1), 400)
    evaluate(server, "mmad_history", limit=3)
    assert shown(server.requests[-1]) == [f"{RIGHT} (0.0)"]


def test_the_cache_holds_whole_chains(server, tmp_path):
    for _ in range(2):
        evaluate(server, "mmad_history", use_cache=str(tmp_path / "cache"))
    assert len(server.requests) == 40


def test_only_the_tasks_own_questions_are_shown(server, tmp_path):
    protocol = {"history": True, "subtask": ["defect_localization", "defect_analysis"]}
    evaluate(server, "mine", folders=[task_file(tmp_path, protocol)], limit=2)
    assert [shown(request) for request in server.requests] == [[], [f"{RIGHT} (0.2)"]]
