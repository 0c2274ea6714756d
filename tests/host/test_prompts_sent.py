"""What reaches the model: exact text, and images pixel for pixel."""

import json

import numpy as np
import pytest
from live_runs import evaluate, scores, stored
from PIL import Image

from mmad_tasks.errors import MMADError

ROLE = (
    "\nYou are an industrial inspector who checks products by images. You should judge whether "
    "there is a defect in the query image and answer the questions about it.\n"
)
OPENING = (
    f"{ROLE}Answer with the option's letter from the given choices directly.\n"
    "Answer with the option's letter from the given choices directly! "
)
REFERENCES = (
    "Following is/are {} image of normal sample, which can be used as a template to compare the "
    "image being queried."
)
THEN_QUERY = "Following is the query image: "
ASKED = "Following is the question list: Question: Image 0, question 0? \nA. Right one.\nB. Dent.\n"
KNOWLEDGE = (
    "Following is the domain knowledge which contains some type of defect and the normal object "
    "characteristics: \n Dents of DS-MVTec/nut.\nSmooth."
)
STEPS = (
    "Before answering the following questions, we need to understand the query image. \nFirst, "
    "identify the objects in the template image and imagine the possible types of defects. "
    "\nSecond, simply describe the differences between the query image with the template sample. "
    "\nThird, if exist, judge whether those differences are defect or normal. \nOutput a simple "
    "thoughts in 100 words. Notice that slight movement of objects or changes in image quality "
    "fall within the normal range.\n"
)
THINK = 'Think step by step, then end with "Answer: X", where X is the option\'s letter.'
BLIND = (
    "Although you can not see the image. Answer with the option's letter from the given choices "
    "directly. \n"
)
QUERY = "DS-MVTec/nut/test/good/00000.png"
R0, R1, R2, SIMILAR = (f"DS-MVTec/nut/train/good/{name}.png" for name in (0, 1, 2, "similar"))
ONE, TWO, THREE = (REFERENCES.format(k) for k in (1, 2, 3))

PROMPTS = {
    "mmad": [OPENING + ONE, R0, THEN_QUERY, QUERY, ASKED],
    "mmad_anomaly_discrimination": [OPENING + ONE, R0, THEN_QUERY, QUERY, ASKED],
    "mmad_0shot": [OPENING + THEN_QUERY, QUERY, ASKED],
    "mmad_1shot_plus": [OPENING + ONE, SIMILAR, THEN_QUERY, QUERY, ASKED],
    "mmad_2shot": [OPENING + TWO, R0, R1, THEN_QUERY, QUERY, ASKED],
    "mmad_4shot": [OPENING + THREE, R0, R1, R2, THEN_QUERY, QUERY, ASKED],
    "mmad_8shot": [OPENING + THREE, R0, R1, R2, THEN_QUERY, QUERY, ASKED],
    "mmad_knowledge": [OPENING + KNOWLEDGE + ONE, R0, THEN_QUERY, QUERY, ASKED],
    "mmad_cot": [ROLE + ONE, R0, THEN_QUERY, QUERY, STEPS + ASKED + THINK],
    "mmad_blind": [BLIND + ASKED],
}


def as_sent(request, root):
    """The request's parts, with each image named by the file that has its pixels."""
    files = {Image.open(path).tobytes(): path for path in root.rglob("*.png")}
    names = (files[image.tobytes()].relative_to(root).as_posix() for image in request.images)
    return [part["text"] if "text" in part else next(names) for part in request.parts]


@pytest.mark.parametrize("task", PROMPTS)
def test_the_exact_prompt(task, server, root, monkeypatch):
    monkeypatch.setenv("MMAD_SEED", "stored")
    evaluate(server, task, limit=1)
    (request,) = server.requests
    assert as_sent(request, root) == PROMPTS[task]
    assert (request.body["temperature"], request.body["max_tokens"]) == (0, 2048)


def test_a_simple_back_end_gets_images_named_by_position(server, root, monkeypatch):
    monkeypatch.setenv("MMAD_SEED", "stored")
    assert scores(evaluate(server, limit=1, force_simple=True))["accuracy"] == 100
    text = (
        f"{OPENING}The first 1 image is the normal sample, which can be used as a template to "
        f"compare.The last image is the query image{ASKED}"
    )
    assert as_sent(server.requests[0], root) == [text, R0, QUERY]


def test_subtasks_and_lite_ask_what_mmad_asks(server, large_root):
    server.model = lambda request: "A"
    whole = scores(evaluate(server))
    prompts = {(request.text, *request.urls) for request in server.requests}
    for task, count in (("mmad_object_analysis", 180), ("mmad_lite", 60)):
        server.requests.clear()
        results = evaluate(server, task)
        asked = {(request.text, *request.urls) for request in server.requests}
        assert len(asked) == count
        assert asked <= prompts
        if task == "mmad_object_analysis":
            assert scores(results, task)["accuracy"] == whole["object_analysis"]


def test_circular_removes_the_luck_of_a_favourite_letter(server, root):
    assert scores(evaluate(server, "mmad_circular"), "mmad_circular")["accuracy"] == 100
    assert len(server.requests) == 8 * (2 + 4 * 4)
    server.model = lambda request: "A"
    result = scores(evaluate(server, "mmad_circular"), "mmad_circular")
    assert (result["accuracy"], result["rotation_mean"]) == (0, pytest.approx((50 + 6 * 25) / 7))


def test_the_demo_has_all_seven_subtasks_and_is_not_called_a_score(server, monkeypatch, capsys):
    monkeypatch.setenv("MMAD_DATA", "no/such/folder")
    server.model = lambda request: "A"
    result = scores(evaluate(server, "mmad_demo"), "mmad_demo")
    assert len([name for name in result if name.startswith(("anomaly", "defect", "object"))]) == 7
    assert "not an MMAD score" in capsys.readouterr().out


def test_a_large_image_is_shrunk_once_and_sent_without_loss(server, root, monkeypatch):
    pixels = np.random.default_rng(0).integers(0, 256, (300, 400, 3), np.uint8)
    Image.fromarray(pixels).save(root / QUERY)
    monkeypatch.setenv("MMAD_MAX_PIXELS", "30000")
    evaluate(server, limit=2)
    expected = Image.fromarray(pixels).resize((200, 150), Image.Resampling.LANCZOS)
    assert [request.images[1].tobytes() for request in server.requests] == [expected.tobytes()] * 2


def test_an_images_questions_are_adjacent_on_the_wire(server, large_root):
    evaluate(server, extra=",num_concurrent=1")
    images = [request.urls[1] for request in server.requests]
    assert all(len(set(images[n : n + 5])) == 1 for n in range(0, 600, 5))


def test_the_expert_image_boxes_the_suspicious_area(server, root, tmp_path, monkeypatch):
    monkeypatch.setenv("MMAD_SEED", "stored")
    monkeypatch.setenv("MMAD_EXPERT_MAPS", str(tmp_path / "maps"))
    Image.new("RGB", (1024, 768), "grey").save(root / QUERY)
    anomaly_map = Image.new("L", (512, 384), 40)
    anomaly_map.paste(200, (100, 50, 200, 120))
    (tmp_path / "maps" / QUERY).parent.mkdir(parents=True)
    anomaly_map.save(tmp_path / "maps" / QUERY)

    with pytest.raises(MMADError, match=r"(?s)1 file under .*MMAD_EXPERT_MAPS.*00003\.png"):
        evaluate(server, "mmad_expert", limit=6)
    assert not server.requests

    evaluate(server, "mmad_expert", tmp_path / "out", limit=1)
    (request,) = server.requests
    assert request.parts[4]["text"] == (
        "Following is the reference image where some suspicious areas are marked by red bounding "
        "boxes. Please note that even if the query image does not have any defects, the red boxes "
        "still highlight some areas. Therefore, you still need to make a judgement by yourself. "
    )
    expected = Image.new("RGB", (512, 384), "grey")
    expected.paste("red", (99, 49, 201, 121))
    expected.paste("grey", (101, 51, 199, 119))
    assert request.images[2].tobytes() == expected.tobytes()

    before = stored(tmp_path / "out", "mmad_expert")[0]["signature"]
    anomaly_map.rotate(180).save(tmp_path / "maps" / QUERY)
    assert evaluate(server, "mmad_expert", limit=1)["mmad"]["mmad_expert"]["signature"] != before


def test_a_task_files_own_reasoning_tags_are_set_aside(server, root, tmp_path):
    (tmp_path / "mine.yaml").write_text(
        "task: mine\nclass: !function mmad_tasks.host.task.MMADTask\n"
        'reasoning_tags: [["<scratch>", "</scratch>"]]'
    )
    replies = ["<scratch>Answer: Dent.</scratch>Right one.", "Answer: Dent.</scratch>Right one."]
    replies += ["<scratch>Right one.</scratch>", ("<scratch>It seems the right one, as", 32768)]
    server.model = lambda request: replies[int(request.question[-2])]
    evaluate(server, "mine", tmp_path / "out", [tmp_path], limit=4)
    records = stored(tmp_path / "out", "mine")[1]
    assert [record["correct"] for record in records] == [True, True, False, False]
    assert (records[0]["reasoning"], records[3]["cut_off"]) == (replies[0], True)


def test_a_record_is_enough_to_score_again(server, root, tmp_path):
    reply = "<think>Perhaps A.</think>\n\nIt is rust.\n\nThe answer is Rust."
    server.model = lambda request: reply
    results = evaluate(server, output=tmp_path, gen_kwargs="max_new_tokens=99")
    header, records = stored(tmp_path)
    assert (header["mmad_format"], header["records"]) == (2, 40)
    assert header["signature"] == results["mmad"]["mmad"]["signature"]
    assert header["generation"]["until"] == []
    record, entries = records[1], json.loads((root / "mmad.json").read_text())
    assert (record["image"], record["reply"], record["correct"]) == (QUERY, reply, False)
    assert record["options"][record["letter"]] == "Rust."
    in_the_file = {record["stored_letters"][x]: text for x, text in record["options"].items()}
    assert in_the_file == entries[QUERY]["conversation"][1]["Options"]
