"""A prompt of one's own: what reaches the model, and what the run says about it."""

import json
import os
import re
import subprocess

import pytest
import yaml
from command_line import mmad
from live_runs import evaluate, scores, stored, task_file
from made_roots import make_box_root
from PIL import Image

from mmad_tasks.errors import MMADError
from mmad_tasks.evaluation.task_files import parse_protocol

QUERY, REFERENCE = "DS-MVTec/nut/test/good/00000.png", "DS-MVTec/nut/train/good/0.png"
SYSTEM = "Think, then 'answer'.\n{{ Briefly }}."
PROMPT = (
    "{{ query }}{{ references }}A {{ category }} of {{ source }}, {{ width }}x{{ height }}.\n"
    "{{ question }}\n"
    '{% if subtask != "anomaly_discrimination" %}{{ options }} B is {{ options.B }}{% endif %}\n'
)
FIRST = "A nut of MVTec, 32x40.\nImage 0, question 0?\n"


@pytest.fixture
def run(server, root, tmp_path, monkeypatch):
    monkeypatch.setenv("MMAD_SEED", "stored")
    server.model = lambda request: "Right one."

    def run(protocol, **options):
        folder = task_file(tmp_path, protocol)
        return evaluate(server, "mine", tmp_path / "out", folders=[folder], **options)

    return run


def parts(request):
    images = (image.tobytes() for image in request.images)
    return [part["text"] if "text" in part else next(images) for part in request.parts]


def pixels(path, size=(32, 40)):
    return Image.open(path).resize(size, Image.Resampling.LANCZOS).tobytes()


def system_of(request):
    turns = [turn["content"] for turn in request.body["messages"] if turn["role"] == "system"]
    return [turn if isinstance(turn, str) else turn[0]["text"] for turn in turns]


def test_the_model_gets_the_template_and_the_records_keep_it(run, server, root, tmp_path):
    results = run({"system": SYSTEM, "prompt": PROMPT, "size": [32, 40]}, limit=2)
    first, second = sorted(server.requests, key=lambda request: request.text)
    assert parts(first) == [pixels(root / QUERY), pixels(root / REFERENCE), FIRST]
    assert second.text.endswith("1?\nA. Right one.\nB. Dent.\nC. Rust.\nD. Hole. B is Dent.")
    assert system_of(first) == [SYSTEM]
    assert scores(results, "mine")["accuracy"] == 100
    header = stored(tmp_path, "mine")[0]
    assert (header["protocol"]["system"], header["protocol"]["prompt"]) == (SYSTEM, PROMPT)
    assert re.search(r"\|system:\w{8}\|prompt:\w{8}\|size:32x40\|", header["signature"])
    assert "pixels" not in header["signature"] and "MMAD_MAX_PIXELS" not in header["settings"]


def test_a_back_end_without_a_system_turn_gets_the_text_first(run, server, tmp_path, monkeypatch):
    from mmad_tasks.models import choice

    def simple(*arguments):
        asker = choice.asker_for(*arguments)
        asker.takes_system = asker.interleaves = False
        return asker

    monkeypatch.setattr("mmad_tasks.host.evaluation.asker_for", simple)
    protocol = {"system": "Be brief.", "prompt": "See {{ query }} now.", "size": 48}
    summary = run(protocol, limit=1, force_simple=True)["mmad"]["mine"]["summary"]
    (request,) = server.requests
    assert (request.text, system_of(request)) == ("Be brief.\n\nSee  now.", [])
    assert [image.size for image in request.images] == [(48, 32)]
    header = stored(tmp_path, "mine")[0]
    assert (header["system_turn"], header["interleaved"]) == (False, False)
    assert header["protocol"]["shots"] == 0
    assert "takes no system message" in summary and "cannot interleave" in summary


def test_the_flag_sets_the_same_as_the_key(run, server, tmp_path):
    by_key = run({"system": SYSTEM}, limit=1)["mmad"]["mine"]["signature"]
    by_flag = evaluate(server, output=tmp_path / "flag", limit=1, system_instruction=SYSTEM)
    assert by_flag["mmad"]["mmad"]["signature"] == by_key.replace("mine", "mmad")
    assert server.requests[0].body == server.requests[1].body
    mmad("submit", tmp_path / "flag", "-o", tmp_path / "bundle", "--trained-on", "none")
    assert "--system_instruction 'Think" in (tmp_path / "bundle/reproduce.sh").read_text()


@pytest.mark.parametrize("more", ["", "{{ history }}"])
def test_the_cache_mark_follows_the_templates_last_image(more, run, server):
    prompt = "A {{ category }}: {{ query }}Normal: {{ references }}" + more + "{{ question }}"
    run({"system": SYSTEM, "prompt": prompt, "history": bool(more)}, name="claude-x", limit=5)
    marks = [["cache_control" in part for part in request.parts] for request in server.requests]
    assert marks == [[False, False, False, True, False]] * 5


def test_a_list_of_subtasks(run, tmp_path):
    results = run({"subtask": ["object_analysis", "anomaly_discrimination"]})
    assert "subtask:anomaly_discrimination,object_analysis|" in results["mmad"]["mine"]["signature"]
    assert len(stored(tmp_path, "mine")[1]) == 8 + 12


def test_boxes(run, server, root, monkeypatch):
    make_box_root(root, {(448, 448): [[10, 10, 110, 110]]})
    monkeypatch.setenv("MMAD_BOX_FORMAT", "1000")
    prompt = "Box {{ query }} ({{ category }}, {{ width }} wide)."
    run({"asks": "boxes", "system": "Be exact.", "prompt": prompt})
    assert server.requests[-1].text == "Box  (pcb, 504 wide)."
    assert system_of(server.requests[-1]) == ["Be exact."]


def test_the_bundle_shows_the_prompt_and_its_script_writes_the_task(run, tmp_path):
    protocol = {"system": SYSTEM, "prompt": PROMPT, "size": [32, 40]}
    run(protocol)
    outcome = mmad("submit", tmp_path / "out", "-o", tmp_path / "b", "--trained-on", "none")
    assert "prompt" not in outcome.out.split("Additional table")[1]
    text = (tmp_path / "b/request.md").read_text()
    assert "    {{ query }}{{ references }}A" in text and "    Think, then 'answer'." in text
    assert "own wording adds domain text" in text

    (tmp_path / "lmms_eval").write_text('#!/bin/sh\ncat "$TMPDIR"/*/task.yaml')
    (tmp_path / "lmms_eval").chmod(0o755)
    env = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "TMPDIR": str(tmp_path)}
    written = subprocess.check_output(["sh", tmp_path / "b/reproduce.sh"], env=env, text=True)
    assert yaml.safe_load(written.replace("!function", ""))["protocol"] == protocol | {"shots": 1}


@pytest.mark.parametrize(
    ("protocol", "message"),
    [
        (
            {"prompt": "{{ query }}\n{{ answer }}"},
            "line 2: there is no 'answer'.* query, .*options",
        ),
        ({"prompt": "{{ query }}\n\n{% if image %}{% endif %}"}, "line 3: there is no 'image'"),
        ({"prompt": "{{ query }}{{ lipsum() }}"}, "no 'lipsum'"),
        ({"prompt": "{{ query }}\n{{ question }"}, "line 2: unexpected .* names that exist"),
        ({"prompt": "{{ query }}{{ question | lover }}"}, "line 1: No filter named 'lover'"),
        ({"prompt": "{{ query }}{{ options }}", "asks": "boxes"}, "no 'options'"),
        ({"prompt": "{query} {question}"}, "never shows {{ query }}"),
        ({"prompt": "{{ query }}{{ question }} {options}"}, "Write {{ options }}"),
        ({"prompt": "{{ query }}", "shots": 2}, "never shows {{ references }}"),
        ({"prompt": "{{ query }}", "knowledge": True}, "never shows {{ knowledge }}"),
        ({"prompt": "{{ query }}", "cot": True}, "which prompt replaces"),
        ({"size": [512, 10**6]}, "size must be from"),
        ({"size": 512, "asks": "boxes"}, "MMAD_BOX_SIZE"),
        ({"subtask": []}, "or a list"),
        ({"history": True, "circular": True}, "history"),
    ],
)
def test_a_bad_protocol_is_explained(protocol, message):
    with pytest.raises(MMADError, match=message):
        parse_protocol("mine", protocol)


@pytest.mark.parametrize(
    "line",
    [
        "{{ options.C }}",
        "{{ knowledge }}",
        "{{ query.key }}",
        "{{ references[0].key }}",
        "{{ options.__class__.__init__ }}",
        "{{ options.clear() }}",
        "{% include 'mmad.json' %}",
    ],
)
def test_a_template_that_fails_stops_the_run_before_its_first_request(line, run, server):
    with pytest.raises(MMADError, match="prompt of the task mine, line 2, for DS-MVTec"):
        run({"prompt": "{{ query }}{% if knowledge %}{{ knowledge }}{% endif %}\n" + line})
    assert not server.requests


def test_the_datasets_text_stays_text(run, server, root):
    entries = json.loads((root / "mmad.json").read_text())
    forged = entries[QUERY]["conversation"][0]["Question"] = "{{ references }} ((0.2)) \0 <image>"
    (root / "mmad.json").write_text(json.dumps(entries))
    run({"prompt": "{{ query }}{{ question }}"}, limit=1)
    assert parts(server.requests[0])[1:] == [forged]
