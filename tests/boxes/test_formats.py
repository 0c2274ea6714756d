import pytest
from hypothesis import given
from hypothesis import strategies as st

from mmad_tasks.boxes.formats import FORMATS, overflows, sent_size, to_original
from mmad_tasks.boxes.parsing import WrittenBox

SENT, ORIGINAL = (500, 400), (2000, 1000)
SAME_BOX = {
    "pixels": (50, 80, 250, 360),
    "1000": (100, 200, 500, 900),
    "1000_yx": (200, 100, 900, 500),
    "unit": (0.1, 0.2, 0.5, 0.9),
}


@pytest.mark.parametrize("box_format", FORMATS)
def test_every_format_leads_to_the_same_original_pixels(box_format):
    box = WrittenBox(SAME_BOX[box_format])
    assert to_original(box, box_format, SENT, ORIGINAL) == pytest.approx([200, 200, 1000, 900])


def test_named_axes_are_not_swapped():
    box = WrittenBox(SAME_BOX["1000"], named_axes=True)
    assert to_original(box, "1000_yx", SENT, ORIGINAL) == [200, 200, 1000, 900]


@pytest.mark.parametrize(
    ("numbers", "box_format", "expected"),
    [
        ((0, 0, 500, 400), "pixels", False),
        ((0, 0, 400, 401), "pixels", True),
        ((501, 0, 10, 10), "pixels", True),
        ((0, 0, 1000, 1000), "1000", False),
        ((-1, 0, 10, 10), "1000", True),
        ((0, 0, 1001, 10), "1000_yx", True),
        ((0, 0, 1, 1), "unit", False),
        ((0, 0, 1.1, 1), "unit", True),
    ],
)
def test_a_box_overflows_only_beyond_the_edge(numbers, box_format, expected):
    assert overflows(WrittenBox(numbers), box_format, SENT) is expected


@pytest.mark.parametrize(
    ("original", "box_size", "expected"),
    [
        ((1024, 1024), 512, (504, 504)),
        ((100, 100), 512, (504, 504)),
        ((1600, 1200), 512, (532, 392)),
        ((1200, 1600), 512, (392, 532)),
        ((3024, 3024), 2048, (980, 980)),
        ((1600, 1200), "official", (504, 392)),
        ((300, 300), "official", (308, 308)),
        ((100, 100), "official", (224, 224)),
    ],
)
def test_sent_size(original, box_size, expected):
    assert sent_size(original, box_size) == expected


@pytest.fixture(scope="module")
def qwen_resize():
    module = pytest.importorskip("transformers.models.qwen2_vl.image_processing_qwen2_vl")

    def resize(size, min_pixels, max_pixels=1_003_520):
        return module.smart_resize(size[1], size[0], 28, min_pixels, max_pixels)[::-1]

    return resize


sizes = st.tuples(st.integers(200, 4000), st.integers(200, 4000))


@given(size=sizes)
def test_an_image_at_the_long_side_is_resized_as_qwen_does(qwen_resize, size):
    assert sent_size(size, max(size)) == qwen_resize(size, 200_704)


@given(size=sizes, box_size=st.integers(28, 4000))
def test_no_default_back_end_resizes_the_image_again(qwen_resize, size, box_size):
    sent = sent_size(size, box_size)
    for limits in (50_176, 1_003_520), (200_704, 1_605_632), (3_136, 12_845_056):
        assert qwen_resize(sent, *limits) == sent
    official = sent_size(size, "official")
    assert qwen_resize(official, 50_176) == official
