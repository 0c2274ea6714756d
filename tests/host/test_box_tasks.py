import json

import numpy as np
import pytest
from live_runs import evaluate, scores, stored
from made_roots import make_box_root
from PIL import Image

from mmad_tasks.errors import MMADError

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


def finds_red(dialect):
    """A model that looks at the last image that it was sent."""

    def model(request):
        image = request.images[-1]
        red, green, _ = np.asarray(image, int).transpose(2, 0, 1)
        ys, xs = np.nonzero(red - green > 127)
        pixels = np.array([xs.min(), ys.min(), xs.max() + 1, ys.max() + 1])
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
    (request,) = (request for request in server.requests if request.images[1].size == (532, 392))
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


def test_an_unknown_model_stops_before_any_request_of_any_task(server):
    with pytest.raises(MMADError, match=r"MMAD_BOX_FORMAT.*mmad_bbox_probe"):
        evaluate(server, "mmad_demo,mmad_bbox", name="my-model")
    assert not server.requests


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
