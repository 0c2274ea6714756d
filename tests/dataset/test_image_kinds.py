"""Images as cameras and tools save them: each arrives as it looks, or is refused before the run."""

import io

import cv2
import numpy as np
import pytest
from made_roots import make_root
from PIL import Image, ImageFile

from mmad_tasks.core.protocol import Protocol
from mmad_tasks.core.request import Picture
from mmad_tasks.core.settings import read_settings
from mmad_tasks.dataset.expert import ExpertMaps
from mmad_tasks.dataset.masks import _read_mask
from mmad_tasks.dataset.roots import Root
from mmad_tasks.errors import MMADError
from mmad_tasks.evaluation.picture_cache import PictureCache
from mmad_tasks.evaluation.plan import Plan

QUERY, REFERENCE = "DS-MVTec/nut/test/good/00000.png", "DS-MVTec/nut/train/good/0.png"
COLOUR = np.random.default_rng(0).integers(0, 256, (20, 30, 3), np.uint8)
GREY = COLOUR[..., 0]


def encoded(pixels, suffix):
    return cv2.imencode(suffix, pixels[..., ::-1] if pixels.ndim == 3 else pixels)[1].tobytes()


def saved(pixels, kind, **options):
    Image.fromarray(pixels).save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


@pytest.fixture
def require(tmp_path, monkeypatch):
    def with_files(query, reference=None):
        (tmp_path / QUERY).write_bytes(query)
        (tmp_path / REFERENCE).write_bytes(reference or query)
        plan = Plan(Protocol(), read_settings())
        plan.require(plan.items)
        return plan

    monkeypatch.setenv("MMAD_DATA", str(make_root(tmp_path, images=1)))
    return with_files


def sent(plan):
    return np.asarray(
        PictureCache(plan.settings).get(Picture(QUERY, size=plan.size_of(QUERY))).image
    )


@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
@pytest.mark.parametrize("suffix", [".png", ".tiff", ".pnm"])
@pytest.mark.parametrize("looks", [GREY, COLOUR], ids=["grey", "colour"])
def test_any_depth_in_a_16_bit_file(bits, suffix, looks, require):
    plan = require(encoded(looks.astype(np.uint16) << (bits - 8), suffix))
    assert (sent(plan) == np.atleast_3d(looks)).all()


@pytest.mark.parametrize(
    "content",
    [
        saved((GREY / 255).astype(np.float32), "TIFF"),
        saved(GREY.astype(np.float32), "TIFF"),
        saved(GREY.astype(np.int32) * 257, "TIFF"),
        b"P5 30 20 4095\n" + (GREY.astype(np.uint16) << 4).astype(">u2").tobytes(),
    ],
    ids=["float to 1", "float to 255", "32 bits", "12-bit PGM"],
)
def test_other_ranges(content, require):
    assert (sent(require(content)) == GREY[..., None]).all()


@pytest.mark.parametrize("value", [-3, 1.5, 0.001, 1e6, np.nan])
def test_a_range_with_no_clear_white_is_refused(value, require):
    with pytest.raises(MMADError, match=r"good/0+\.png has values"):
        require(saved(np.full((4, 4), value, np.float32), "TIFF"))


def test_a_query_is_never_scaled_unlike_its_reference(require):
    with pytest.raises(MMADError, match=f"{REFERENCE} and {QUERY} are shown together"):
        require(*(encoded(GREY.astype(np.uint16) << shift, ".png") for shift in (4, 2)))


@pytest.mark.parametrize("tag", range(1, 9))
@pytest.mark.parametrize(
    ("kind", "options"),
    [("TIFF", {}), ("TIFF", {"compression": "tiff_lzw"}), ("PNG", {}), ("JPEG", {})],
)
def test_no_orientation_tag_is_applied(tag, kind, options, require):
    exif = Image.Exif()
    exif[0x0112] = tag
    untagged = np.asarray(Image.open(io.BytesIO(saved(COLOUR, kind, **options))))
    assert np.array_equal(sent(require(saved(COLOUR, kind, exif=exif, **options))), untagged)


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "BMP", "TIFF"])
def test_a_truncated_image_is_found_before_the_run(kind, require, monkeypatch):
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)  # As lmms-eval leaves it.
    whole = saved(COLOUR, kind)
    require(whole + b"What a phone appends.")
    with pytest.raises(MMADError, match=f"{QUERY} is damaged"):
        require(whole[:-100], whole)


SPOT = np.zeros((32, 48), np.uint8)
SPOT[9:20, 13:30] = 1
WHITE = np.full((32, 48, 3), 255, np.uint8)


@pytest.mark.parametrize(
    "content",
    [
        encoded(SPOT.astype(np.uint16), ".png"),
        encoded(np.dstack([SPOT, 0 * SPOT, 0 * SPOT]).astype(np.uint16), ".png"),
        saved(SPOT / np.float32(2), "TIFF"),
        saved(SPOT * 255, "JPEG"),
        saved(np.dstack([WHITE, SPOT * 255]), "PNG"),
        saved(SPOT, "TIFF", tiffinfo={0x0112: 6}),
    ],
    ids=["16 bits", "16-bit colour", "float", "JPEG", "transparent", "turned"],
)
def test_a_mask_of_any_kind(content, tmp_path):
    (tmp_path / "mask").write_bytes(content)
    assert np.array_equal(_read_mask(Root(tmp_path), "mask", (48, 32)), SPOT)


def marked(content, folder):
    (folder / "a.png").write_bytes(content)
    ExpertMaps(folder).require(["a.png"])
    return ExpertMaps(folder).mark(Image.fromarray(WHITE), "a.png", "boxes")


@pytest.mark.parametrize(
    "content",
    [
        encoded(SPOT.astype(np.uint16) * 4000, ".pgm"),
        encoded(np.dstack([SPOT] * 3).astype(np.uint16) * 200, ".png"),
        saved(SPOT / np.float32(1000), "TIFF"),
    ],
    ids=range(3),
)
def test_a_map_of_any_depth_marks_the_same(content, tmp_path):
    assert marked(content, tmp_path) == marked(saved(SPOT * 255, "PNG"), tmp_path)


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (saved(COLOUR, "PNG"), "is in colour"),
        (saved(SPOT - np.float32(5), "TIFF"), "has only negative"),
        (saved(SPOT * np.float32("nan"), "TIFF"), "has values that are not numbers"),
        (b"text", "is damaged"),
    ],
    ids=range(4),
)
def test_a_map_without_scores_is_refused_before_the_run(content, reason, tmp_path):
    (tmp_path / "a.png").write_bytes(content)
    with pytest.raises(MMADError, match=f"a.png {reason}"):
        ExpertMaps(tmp_path).require(["a.png"])


def test_a_webp_that_needs_no_resizing(require):
    assert (sent(require(saved(COLOUR, "WEBP", lossless=True))) == COLOUR).all()


def test_a_stuck_pixel_does_not_make_12_bits_pass_for_16(require):
    pixels = np.tile(GREY, (3, 3)).astype(np.uint16) << 4
    pixels[0, 0] = 65535
    with pytest.raises(MMADError, match="png has values"):
        require(encoded(pixels, ".png"))


def test_a_deep_tiff_with_0_for_white_is_refused(require):
    with pytest.raises(MMADError, match="0 for white"):
        require(saved(GREY.astype(np.uint16) << 8, "TIFF", tiffinfo={262: 0}))
