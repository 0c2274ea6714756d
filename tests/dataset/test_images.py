import io
from collections import Counter

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from made_roots import make_root
from PIL import Image

from mmad_tasks.core.identity import Model
from mmad_tasks.core.protocol import Protocol
from mmad_tasks.core.settings import read_settings
from mmad_tasks.dataset import images
from mmad_tasks.dataset.expert import ExpertMaps
from mmad_tasks.dataset.roots import Root
from mmad_tasks.errors import MMADError
from mmad_tasks.evaluation.picture_cache import PictureCache
from mmad_tasks.evaluation.plan import Plan


def png(image, **options):
    image.save(file := io.BytesIO(), "PNG", **options)
    return file.getvalue()


@given(st.integers(100, 4000), st.integers(100, 4000), st.integers(50_000, 2_000_000))
def test_fitting_keeps_the_shape_and_fills_the_limit(width, height, limit):
    new_width, new_height = images.fitted((width, height), limit)
    scale = min(1, (limit / (width * height)) ** 0.5)
    assert new_width * new_height <= limit
    assert (new_width, new_height) == pytest.approx((width * scale, height * scale), abs=1)


@pytest.mark.parametrize("mode", ["RGB", "L", "P", "RGBA", "1"])
@pytest.mark.parametrize("size", [(30, 20), (15, 10)])
def test_what_is_sent_is_pillows_rgb_image(mode, size):
    pixels = np.random.default_rng(0).integers(0, 256, (20, 30, 3), np.uint8)
    original = Image.fromarray(pixels).convert(mode)
    with images.opened(png(original), "x") as image:
        sent = Image.open(io.BytesIO(images.encode_png(images.as_rgb(image, size))))
    assert sent.tobytes() == original.convert("RGB").resize(size, Image.LANCZOS).tobytes()


@given(st.integers(1, 40), st.integers(1, 40), st.integers(0, 99))
def test_a_strict_decoder_reads_our_png_exactly(width, height, seed):
    pixels = np.random.default_rng(seed).integers(0, 256, (height, width, 3), np.uint8)
    encoded = np.frombuffer(images.encode_png(Image.fromarray(pixels)), np.uint8)
    assert np.array_equal(cv2.imdecode(encoded, cv2.IMREAD_UNCHANGED)[..., ::-1], pixels)


def test_16_bit_grey_is_scaled_and_not_clipped():
    with images.opened(png(Image.fromarray(np.array([[0x8000]], np.uint16))), "x") as image:
        assert images.as_rgb(image, (1, 1)).getpixel((0, 0)) == (128, 128, 128)


def test_a_file_is_sent_as_it_is_only_if_no_decoder_could_see_it_differently():
    exif, rgb = Image.Exif(), Image.new("RGB", (2, 2))
    exif[0x0112] = 6
    files = [png(rgb), png(rgb, exif=exif), png(rgb, transparency=(0, 0, 0)), png(rgb.convert("L"))]
    plain = [images.is_plain_png(Image.open(io.BytesIO(file))) for file in files]
    assert plain == [True, False, False, False]


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"<html>", "is not an image"), (png(Image.new("1", (9000, 9000))), "over the limit")],
    ids=["text", "huge"],
)
def test_a_bad_image_is_named(content, message):
    with pytest.raises(MMADError, match=f"a/b.png .*{message}"), images.opened(content, "a/b.png"):
        pass


def test_each_picture_is_prepared_once_and_few_are_held(tmp_path, monkeypatch):
    monkeypatch.setenv("MMAD_DATA", str(make_root(tmp_path, images=400)))
    plan = Plan(Protocol(), read_settings())
    info = plan.describe(task="t", model=Model(name="m"), generation={"max_new_tokens": 1})
    requests, reads, read = plan.requests(info), Counter(), Root.read
    monkeypatch.setattr(Root, "read", lambda root, key: reads.update([key]) or read(root, key))
    cache = PictureCache(plan.settings)
    cache.expect(requests)
    for request in requests:
        for picture in request.pictures:
            assert cache.get(picture).image.size == (24, 16)
    assert (len(reads), set(reads.values())) == (412, {1})
    cache.get(requests[0].pictures[1])
    assert reads[plan.items[0].image] == 2


def marked(tmp_path, scores, style):
    Image.fromarray(scores).save(tmp_path / "query.png")
    query = Image.new("RGB", (200, 100), "grey")
    return np.asarray(ExpertMaps(tmp_path).mark(query, "query.JPG", style))


def test_many_suspicious_areas_become_three_boxes(tmp_path):
    scores = np.zeros((100, 200), np.uint16)
    for x in (10, 20, 90, 170, 180):
        scores[40:46, x : x + 6] = 40_000
    red = (marked(tmp_path, scores, "boxes") == (255, 0, 0)).all(axis=2)
    assert np.flatnonzero(red[39]).tolist() == [*range(9, 27), *range(89, 97), *range(169, 187)]


@pytest.mark.parametrize("style", ["boxes", "contour"])
def test_a_flat_map_marks_nothing(style, tmp_path):
    for level in (0, 90):
        assert (marked(tmp_path, np.full((50, 50), level, np.uint8), style) == 128).all()


@pytest.mark.parametrize("style", ["contour", "highlight"])
def test_the_other_styles_change_the_image_where_the_map_is_high(style, tmp_path):
    scores = np.zeros((100, 200), np.uint8)
    scores[20:40, 50:80] = 255
    image = marked(tmp_path, scores, style)
    assert image[20, 60, 0] > 200 > image[80, 150, 0]
