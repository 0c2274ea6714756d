import json
import math
import random

import numpy as np
import pytest
from command_line import mmad_json
from live_runs import evaluate, scores, stored, task_file
from made_roots import make_box_root
from model_stand_in import Refused
from more_itertools import flatten
from PIL import Image
from tiny_models import tiny_qwen2_5_vl
from transformers.models.qwen2_vl.image_processing_qwen2_vl import smart_resize

from mmad_tasks.core.request import Response
from mmad_tasks.errors import MMADError
from mmad_tasks.models.local import MMADHF

FIRST = "VisA/pcb/test/bad/0.png"
LOCATE = (
    "The first image is a normal sample. Please locate the defects within the second image with "
    "bounding box in JSON format."
)


@pytest.fixture(autouse=True)
def root(tmp_path, monkeypatch):
    boxes = {(2000, 1500): [(1100, 200, 1800, 700)], (1000, 1700): [(100, 900, 500, 1500)]}
    monkeypatch.setenv("MMAD_DATA", str(tmp_path))
    return make_box_root(tmp_path, boxes)


def red_box(image):
    red, green, _ = np.asarray(image, int).transpose(2, 0, 1)
    ys, xs = np.nonzero(red - green > 127)
    return np.array([xs.min(), ys.min(), xs.max() + 1, ys.max() + 1])


def is_benchmark(request):
    return request.images[-1].getpixel((0, 0)) == (128, 128, 128)


def finds_red(dialect):
    """A model that looks at the last image that it was sent."""

    def model(request):
        image = request.images[-1]
        pixels = red_box(image)
        unit = pixels / (image.size * 2)
        x1, y1, x2, y2 = (1000 * unit).round().tolist()
        boxes = {
            "pixels": {"bbox_2d": pixels.tolist()},
            "1000": {"bbox_2d": [x1, y1, x2, y2]},
            "1000_yx": {"box_2d": [y1, x1, y2, x2]},
            "unit": {"bbox_2d": unit.round(3).tolist()},
            "named": {"ymin": y1, "xmin": x1, "ymax": y2, "xmax": x2},
        }
        return f"```json\n{json.dumps([boxes[dialect]])}\n```"

    return model


@pytest.mark.parametrize(
    ("name", "dialect", "hint"),
    [
        ("Qwen/Qwen2.5-VL-7B-Instruct", "pixels", ""),
        ("Qwen/Qwen3-VL-8B-Instruct", "1000", ""),
        ("GEMINI-2.5-pro", "1000_yx", ""),
        ("gemini-2.5-flash", "named", ""),
        ("gpt-4o", "1000", " Give each box as [x1, y1, x2, y2] on a grid from 0 to 1000."),
        (
            "claude-opus-4",
            "pixels",
            " Give each box as [x1, y1, x2, y2] in pixels of the 532x392 image.",
        ),
    ],
)
def test_each_family_is_read_in_its_own_format(name, dialect, hint, server):
    server.model = finds_red(dialect)
    results = evaluate(server, "mmad_bbox", name=name, extra=",num_concurrent=1")
    assert scores(results, "mmad_bbox")["mask_iou"] >= 0.96
    assert results["mmad"]["mmad_bbox"]["by_category"]["VisA/pcb"]["acc@0.5"] == 1
    (request,) = (
        x for x in filter(is_benchmark, server.requests) if x.images[1].size == (532, 392)
    )
    assert [part["type"] for part in request.parts] == ["image_url", "image_url", "text"]
    assert request.text == LOCATE + hint
    assert request.images[0].getcolors() == [(532 * 392, (128, 128, 128))]


def test_a_fine_tune_is_known_by_its_config(server, tmp_path):
    checkpoint = tmp_path / "qwen3-vl-rival"
    checkpoint.mkdir()
    (checkpoint / "config.json").write_text('{"model_type": "qwen2_5_vl"}')
    server.model = finds_red("pixels")
    results = evaluate(server, "mmad_bbox_0shot", name=checkpoint)
    assert scores(results, "mmad_bbox_0shot")["mask_iou"] >= 0.96


def test_an_unknown_model_that_shows_no_format_stops_before_the_benchmark(server):
    server.model = lambda request: "I see no defect."
    with pytest.raises(MMADError, match=r"MMAD_BOX_FORMAT.*mmad_bbox_probe"):
        evaluate(server, "mmad_demo,mmad_bbox", name="my-model")
    assert not [request for request in server.requests if is_benchmark(request)]
    assert all(request.text == LOCATE for request in server.requests)


@pytest.mark.parametrize(
    ("name", "dialect", "box_format"),
    [
        ("qwen2-vl-sft", "pixels", "pixels"),
        ("Qwen2.5-VL-tuned", "1000", "1000"),
        ("gpt-4o", "unit", "unit"),
        ("my-model", "1000_yx", "1000_yx"),
        ("my-model", "named", "1000"),
    ],
)
def test_the_probe_overrules_the_family(name, dialect, box_format, server, tmp_path):
    server.model = finds_red(dialect)
    results = evaluate(server, "mmad_bbox", tmp_path / "out", name=name)
    assert scores(results, "mmad_bbox")["mask_iou"] >= 0.96
    header = stored(tmp_path / "out", "mmad_bbox")[0]
    assert (header["box_format"], header["box_format_from"]) == (box_format, "probe")
    assert not any(map(is_benchmark, server.requests[:6]))


def test_the_true_boxes_never_choose_the_format(server, tmp_path):
    answer = finds_red("pixels")
    server.model = lambda request: answer(request) if is_benchmark(request) else "None."
    results = evaluate(server, "mmad_bbox", tmp_path / "out", name="qwen3-vl")
    header = stored(tmp_path / "out", "mmad_bbox")[0]
    assert (header["box_format"], header["box_format_from"]) == ("1000", "family")
    assert scores(results, "mmad_bbox")["mask_iou"] < 0.1


def qwen_server(server, least=3136, most=12_845_056, slip=0, counts=True):
    """It resizes by transformers' own rule, and misses each corner by up to `slip` pixels."""
    rng = random.Random(0)

    def resized(image):
        height, width = smart_resize(image.height, image.width, 28, least, most)
        return image.resize((width, height))

    def model(request):
        box = red_box(resized(request.images[-1]))
        return json.dumps([{"bbox_2d": [int(x) + rng.randint(-slip, slip) for x in box]}])

    def tokens(request):
        return 40 + sum(math.prod(resized(x).size) // 784 + 2 for x in request.images)

    server.model = model
    server.count_input = tokens if counts else lambda request: 0


@pytest.mark.parametrize(
    ("name", "task", "limits", "setting"),
    [
        ("Qwen2.5-VL", "mmad_bbox", {"most": 200_704}, "auto"),
        ("Qwen2.5-VL", "mmad_bbox", {"most": 200_704, "slip": 40}, "auto"),
        ("Qwen2.5-VL", "mmad_bbox", {"most": 200_704, "counts": False}, "auto"),
        ("Qwen2.5-VL", "mmad_bbox", {"most": 210_000}, "auto"),  # The probe's own size passes.
        ("Qwen2.5-VL", "mmad_bbox_0shot", {"most": 50_176}, "pixels"),
        ("Qwen2.5-VL", "mmad_bbox", {"least": 1_003_520}, "auto"),
        ("Qwen2.5-VL", "mmad_bbox", {"least": 802_816}, "auto"),  # Its pixels pass for 1000.
        ("my-model", "mmad_bbox", {"least": 900_000}, "auto"),
        ("gpt-4o", "mmad_bbox", {"most": 200_704}, "auto"),
        ("gpt-4o", "mmad_bbox", {"most": 50_176}, "auto"),
        ("claude-opus-4", "mmad_bbox", {"most": 50_176}, "auto"),
        ("qwen2-vl-sft", "mmad_bbox", {"most": 50_176}, "auto"),
        ("my-model", "mmad_bbox", {"most": 50_176, "counts": False}, "auto"),
    ],
    ids=str,
)
def test_a_server_that_resizes_again_stops_with_the_fix(
    name, task, limits, setting, server, monkeypatch
):
    monkeypatch.setenv("MMAD_BOX_FORMAT", setting)
    qwen_server(server, **limits)
    with pytest.raises(MMADError, match=r"resizes a .* max_pixels of 1003520"):
        evaluate(server, task, name=name, extra=",num_concurrent=1")
    assert not any(map(is_benchmark, server.requests))


@pytest.mark.parametrize("slip", [0, 10, 30, 100])
@pytest.mark.parametrize("counts", [True, False])
def test_an_imprecise_model_is_not_stopped(slip, counts, server):
    qwen_server(server, slip=slip, counts=counts)
    results = evaluate(server, "mmad_bbox", name="Qwen2.5-VL", extra=",num_concurrent=1")
    assert "|format:pixels|" in results["mmad"]["mmad_bbox"]["signature"]


@pytest.mark.parametrize("seed", range(6))
def test_an_imprecise_model_that_counts_tokens_nearly_like_qwen_is_not_stopped(seed, server):
    rng = random.Random(seed)

    def model(request):
        return str([int(x) + rng.randint(-16, 16) for x in red_box(request.images[-1])])

    server.model = model
    server.count_input = lambda x: 40 + sum(math.prod(y.size) // 750 + 5 for y in x.images)
    results = evaluate(server, "mmad_bbox", name="claude-opus-4", extra=",num_concurrent=1")
    assert scores(results, "mmad_bbox")["mask_iou"] > 0.5


def test_a_prompt_states_the_size_sent_in_the_check_for_resizing_too(server, tmp_path):
    qwen_server(server)
    prompt = "{{ query }}{{ width }}x{{ height }}"
    folder = task_file(tmp_path, {"asks": "boxes", "shots": 0, "prompt": prompt})
    evaluate(server, "mine", name="Qwen2.5-VL", folders=[folder])
    stated = {(x.text, "{}x{}".format(*x.images[-1].size)) for x in server.requests}
    assert len(stated) >= 3
    assert all(text == size for text, size in stated)


def test_a_server_that_takes_one_image_is_measured_too(server):
    qwen_server(server, most=200_704, slip=25)
    answer = server.model

    def model(request):
        if len(request.urls) > 1:
            raise Refused(400, "At most 1 image(s) may be provided in one prompt.")
        return answer(request) if request.urls else "Which image?"

    server.model = model
    with pytest.raises(MMADError, match="resizes a"):
        evaluate(server, "mmad_bbox_0shot", name="Qwen2.5-VL", extra=",num_concurrent=1")


@pytest.mark.parametrize(("slip", "least"), [(8, 0.8), (45, 0.3)])
def test_a_gateway_that_counts_tokens_its_own_way_is_not_stopped(slip, least, server):
    qwen_server(server, slip=slip)
    server.count_input = lambda request: 1024 * len(request.urls)
    results = evaluate(server, "mmad_bbox", name="Qwen2.5-VL", extra=",num_concurrent=1")
    assert scores(results, "mmad_bbox")["mask_iou"] > least


def test_the_setting_beats_the_name_and_a_wrong_one_is_pointed_out(server, monkeypatch, capsys):
    monkeypatch.setenv("MMAD_BOX_FORMAT", "pixels")
    server.model = finds_red("1000")
    results = evaluate(server, "mmad_bbox", name="gpt-4o")
    assert scores(results, "mmad_bbox")["out_of_range"] == 1
    assert "format looks wrong" in capsys.readouterr().out
    assert all("in pixels of the" in request.text for request in server.requests)


@pytest.mark.parametrize("dialect", ["pixels", "1000", "1000_yx", "unit"])
def test_the_probe_names_the_format(dialect, server, capsys):
    server.model = finds_red(dialect)
    result = scores(evaluate(server, "mmad_bbox_probe", name="my-model"), "mmad_bbox_probe")
    assert f"Set MMAD_BOX_FORMAT={dialect} " in capsys.readouterr().out
    fits = sorted(value for name, value in result.items() if name.startswith("fit_"))
    assert fits[-1] > 0.95
    assert fits[-2] < 0.3


@pytest.mark.parametrize("reply", ["I see no defect.", "[0, 0, 1000, 1000]"])
def test_the_probe_can_find_that_none_fits(reply, server, capsys):
    server.model = lambda request: reply
    evaluate(server, "mmad_bbox_probe")
    assert "None of the formats fits" in capsys.readouterr().out


def test_no_box_scores_zero_and_the_record_can_be_read_again(server, tmp_path):
    server.model = lambda request: "Looks fine."
    result = scores(evaluate(server, "mmad_bbox", tmp_path / "out", name="qwen3-vl"), "mmad_bbox")
    assert (result["mask_iou"], result["no_box"], result["coverage"]) == (0, 1, 200 / 5076)
    record = stored(tmp_path / "out", "mmad_bbox")[1][0]
    assert (record["reply"], record["sent_size"]) == ("Looks fine.", [532, 392])
    assert record["true_boxes"] == [[1100, 200, 1800, 700]]


def test_exif_orientation_does_not_turn_an_image_from_its_boxes(server, root):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.open(root / FIRST).copy().save(root / FIRST, "JPEG", exif=exif)
    server.model = finds_red("1000")
    assert scores(evaluate(server, "mmad_bbox", name="qwen3-vl"), "mmad_bbox")["mask_iou"] >= 0.96
    assert not any(image.getexif() for request in server.requests for image in request.images)


def test_an_image_of_another_size_is_named_before_any_request(server, root):
    Image.new("RGB", (500, 850)).save(root / "VisA/pcb/test/bad/1.png")
    with pytest.raises(MMADError, match=r"bad/1\.png is 500x850, but .* says 1000x1700"):
        evaluate(server, "mmad_bbox", name="qwen3-vl")
    assert not server.requests


@pytest.mark.parametrize("most", [50_176, 1_003_520])
def test_a_local_processors_own_resize_gives_the_right_score(most, tmp_path, monkeypatch):
    """The model is replaced by one that boxes the red pixels among those that it was handed."""
    checkpoint = tiny_qwen2_5_vl(tmp_path / "tiny")

    def responses(self, take_next, read):
        for request in flatten(iter(take_next, [])):
            image = read(request)[0][-1]["content"][-2]["url"]
            grid = self.processor.image_processor([image])["image_grid_thw"][0]
            box = red_box(image.resize((14 * int(grid[2]), 14 * int(grid[1]))))
            yield {request: Response(reply=str(box.tolist()))}

    monkeypatch.setattr(MMADHF, "responses", responses)
    arguments = f"pretrained={checkpoint},max_pixels={most}"
    results = evaluate("mmad_hf", "mmad_bbox", tmp_path / "out", model_args=arguments)
    assert scores(results, "mmad_bbox")["mask_iou"] >= 0.95
    assert mmad_json("score", tmp_path / "out")["mask_iou"] >= 0.95
    seen = {tuple(x["seen_size"] or ()) for x in stored(tmp_path / "out", "mmad_bbox")[1]}
    assert seen == ({(252, 168), (168, 280)} if most == 50_176 else {()})
