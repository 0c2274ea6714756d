"""Find the boxes in a model's reply. What their numbers mean is left to `box_formats`.

Each reader below finds one way of writing a box and says how clearly it was marked as one. Only
the most clearly marked boxes count, so that remarks around a JSON answer add nothing to it.

Time stays linear because white space is collapsed first, a number can start at only one of its
digits, and the words before a box are read through a window of fixed size.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

from mmad_tasks.benchmark.replies import is_failure, without_reasoning


@dataclass(frozen=True)
class WrittenBox:
    """A box's four numbers, before any scaling, clipping or change of axis order."""

    numbers: tuple[float, ...]
    named_axes: bool = False  # Keys such as xmin fixed the order as xyxy, whatever the format.


class _Marking(IntEnum):
    BARE = 0  # 10 20 30 40
    PROSE = 1  # [10, 20, 30, 40], or x1=10, y1=20, ...
    EXPLICIT = 2  # Under a JSON key for boxes, or in a model's box tokens.


class _Found(NamedTuple):
    position: int
    marking: _Marking
    numbers: Sequence[float]
    named_axes: bool = False


_LARGEST = 1e100  # Beyond any image, yet still finite after scaling.
_WINDOW = 60  # How many characters before a box can say what it is.
_NUMBER = r"-?(?<![\d.])(?:\d+(?:\.\d+)?|\.\d+)(?:e[-+]?\d+)?"


def parse_boxes(reply: str | None) -> list[list[float]]:
    """The boxes in a reply: four numbers each, as written, before any conversion.

    Named coordinates come as x1, y1, x2, y2. Incomplete boxes and drafts in reasoning are left out.
    """
    return [list(box.numbers) for box in read_boxes(reply)]


def read_boxes(reply: str | None) -> list[WrittenBox]:
    """As `parse_boxes`, but each box also remembers whether its axes were named."""
    if reply is None or is_failure(reply):
        return []
    text = _without_decoration(_answer(reply.lower().translate(_PLAIN_CHARACTERS)))
    found = [
        box
        for reader in (_lists, _corner_pairs, _named_coordinates, _location_tokens, _bare_numbers)
        for box in reader(text)
        if all(abs(number) < _LARGEST for number in box.numbers)
    ]
    clearest = max((box.marking for box in found), default=None)
    return [
        WrittenBox(tuple(box.numbers), box.named_axes)
        for box in sorted(found)
        if box.marking == clearest
    ]


# Kimi writes its think tags with triangles. The characters removed are Markdown's and LaTeX's.
_PLAIN_CHARACTERS = str.maketrans("，、：（）［］【】−◁▷'“”‘’", ',,:()[][]-<>"""""', "*`$")
_DECORATION = re.compile(
    r"(?<=[\d,]) ?(?://|# )[^\n\[\]{}]{0,80}$"  # A comment inside JSON.
    r"|(?<=\d) ?(?:px|pixels?)\b"
    r"|\\(?:left|right|text)?",
    re.MULTILINE,
)


def _answer(reply: str) -> str:
    """The last <answer> block, as in the official runner, or else all but the reasoning."""
    text, left_open = without_reasoning(reply)
    if left_open and reply.rstrip().endswith("</answer>") and "<answer>" in reply:
        text = reply  # Not cut off: the model only forgot to close its reasoning.
    closed = text.rpartition("</answer>")[0]
    return (closed if "<answer>" in closed else text).rpartition("<answer>")[2]


def _without_decoration(text: str) -> str:
    text = _DECORATION.sub("", text.replace("\\n", "\n").replace("\\t", " ").replace("\r", ""))
    return re.sub(r"\s+", lambda space: "\n" if "\n" in space[0] else " ", text)


def _numbers(text: str) -> list[float]:
    return [float(number) for number in re.findall(_NUMBER, text)]


_BOX_MARK = re.compile(
    r'(?:(?:box|coord|location|position|region|rect|bound)[\w ]*"\s?:|[{,]\s?b?box\w*:'
    r'|<\|?(?:b?box|box_start|begin_of_box|det)\|?>|boxed)[\s\[({"]*$'
)
_OTHER_MARK = re.compile(
    r"(?:(?<![a-z])(?:rgba?|cmyk|colou?rs?|scores?|confidences?|probabilities|ids|indices|pins"
    r"|counts?|size|shape|resolution|dimensions|cent(?:er|re|roid)s?|polygon|segmentation)"
    r'(?: (?:is|are|of|at|values?))?|"(?:label|description|points?|point_2d)"|<point>)'
    r'[\s"=:\[({]*$'
)


def _in_context(
    pattern: re.Pattern[str], text: str
) -> Iterator[tuple[re.Match[str], str, _Marking]]:
    """Each match that is not labelled as something else, the text before it, and its marking."""
    marking: _Marking | None = _Marking.PROSE
    previous_end = 0
    for match in pattern.finditer(text):
        lead = text[max(previous_end, match.start() - _WINDOW) : match.start()]
        previous_end = match.end()
        if lead.strip(' \n,;[](){}"'):  # Otherwise a list goes on, under the same label.
            marking = _Marking.EXPLICIT if _BOX_MARK.search(lead) else _Marking.PROSE
            if _OTHER_MARK.search(lead):
                marking = None
        if marking is not None:
            yield match, lead, marking


_COMMA = r'"?(?:\s?[,;]\s?|\s)"?'
_LIST = re.compile(
    rf'(?<=[\[({{>])\s?"?{_NUMBER}(?:{_COMMA}{_NUMBER}){{3}}"?,?\s?(?=[\])}}<])'
    rf'|(?<=:)\s?"{_NUMBER}(?:(?:, ?| ){_NUMBER}){{3}}"'
)


def _lists(text: str) -> Iterator[_Found]:
    """Exactly four numbers in brackets, tags or quotes. A list that was cut off has no end."""
    for match, _, marking in _in_context(_LIST, text):
        yield _Found(match.start(), marking, _numbers(match[0]))


_XY = rf"\s?{_NUMBER}{_COMMA}{_NUMBER}\s?"
_POINT = re.compile(
    rf'[\[(]{_XY}[\])]|[{{(]\s?"?x"?[:=] ?{_NUMBER},\s?"?y"?[:=] ?{_NUMBER}\s?[}})]'
)
_POLYGON = re.compile(rf"\[{_XY}\](?:,\s?\[{_XY}\]){{2,}}")
_OTHER_CORNER = re.compile(r"(?:(?:top|upper)[-_ ]?right|(?:bottom|lower)[-_ ]?left)\D*$")
_FIRST_CORNER = re.compile(r"(?:top|upper)[-_ ]?left|左上")
_SECOND_CORNER = re.compile(
    r'^\s?[-–—,→>到至]{0,2}\s?$|(?:bottom|lower)[-_ ]?right|右下|x_?(?:2|max)|"(?:end|max|br|p2)"'
    r"|^[^.]*\bto\s?$"
)
_TWO_CORNERS = re.compile(r"between|corners|box")


def _corner_pairs(text: str) -> Iterator[_Found]:
    """Two points that are joined as Qwen2-VL joins them, or by words that make them corners."""
    first, first_lead = None, ""
    text = _POLYGON.sub(lambda polygon: "_" * len(polygon[0]), text)
    for match, lead, marking in _in_context(_POINT, text):
        if _OTHER_CORNER.search(lead):
            continue
        point = _Found(match.start(), marking, _numbers(match[0]), "x" in match[0])
        if first and (
            _SECOND_CORNER.search(lead)
            or (_FIRST_CORNER.search(first_lead + lead) and "right" in lead)
            or (_TWO_CORNERS.search(first_lead) and lead.strip() == "and")
        ):
            yield first._replace(numbers=[*first.numbers, *point.numbers])
            first = None
        else:
            first, first_lead = point, lead


_ROLE_NAMES = {
    "x1": "x1 x0 xmin minx left xstart startx topleftx",
    "y1": "y1 y0 ymin miny top ystart starty toplefty",
    "x2": "x2 xmax maxx right xend endx bottomrightx",
    "y2": "y2 ymax maxy bottom yend endy bottomrighty",
    "cx": "cx xcenter centerx",
    "cy": "cy ycenter centery",
    "w": "w width",
    "h": "h height",
    "x": "x",
    "y": "y",
}
_ROLES = {name: role for role, names in _ROLE_NAMES.items() for name in names.split()}
_NAMED_VALUE = re.compile(rf'(?<![\w-])([a-z][\w-]{{0,15}})("?) ?[:=>]\s?"?({_NUMBER})|[{{}}]')


def _named_coordinates(text: str) -> Iterator[_Found]:
    """Coordinates given one by one under their names, in JSON, XML or prose."""
    values: dict[str, float] = {}
    for match in _NAMED_VALUE.finditer(text):
        if not match[1]:
            values = {}  # A box never spans two JSON objects.
            continue
        name, quoted = re.sub("[-_]", "", match[1]), bool(match[2])
        if name not in _ROLES or (quoted and match.end() == len(text)):
            continue  # JSON that ends in a number may have been cut off within it.
        values[_ROLES[name]] = float(match[3])
        if corners := _corners(values):
            marking = _Marking.EXPLICIT if quoted else _Marking.PROSE
            yield _Found(match.start(), marking, corners, named_axes=True)
            values = {}


def _corners(values: dict[str, float]) -> list[float] | None:
    match values:
        case {"x1": x1, "y1": y1, "x2": x2, "y2": y2}:
            return [x1, y1, x2, y2]
        case {"cx": x, "cy": y, "w": w, "h": h}:
            return [x - w / 2, y - h / 2, x + w / 2, y + h / 2]
        case {"x": x, "y": y, "w": w, "h": h} | {"x1": x, "y1": y, "w": w, "h": h}:
            return [x, y, x + w, y + h]
    return None


_LOCATION_TOKENS = re.compile(r"<loc_?(\d+)> ?" * 4)


def _location_tokens(text: str) -> Iterator[_Found]:
    """PaliGemma's <loc0123> and Florence-2's <loc_123>."""
    for match in _LOCATION_TOKENS.finditer(text):
        yield _Found(match.start(), _Marking.EXPLICIT, [float(n) for n in match.groups()])


_RUN = re.compile(rf"{_NUMBER}(?P<gap> ?[,|] ?| ){_NUMBER}(?:(?P=gap){_NUMBER})*")
_INTRODUCTION = re.compile(r"(?:^|[\n:=]|\bat|box(?: is)?|coordinates(?: are)?) ?$")
_OPENING = re.compile(r"(?:[\[(]|box>)\s?$")


def _bare_numbers(text: str) -> Iterator[_Found]:
    """Four numbers with nothing around them, as remain when decoding strips a model's tags."""
    for match, lead, _ in _in_context(_RUN, text):
        numbers = _numbers(match[0])
        if len(numbers) != 4 or _OPENING.search(lead):
            continue
        # Nothing else says that these make a box, so they must look like one, and not like a count.
        a, b, c, d = numbers
        introduced = "," not in match["gap"] or _INTRODUCTION.search(lead)
        if introduced and a < c and b < d and numbers != [a, a + 1, a + 2, a + 3]:
            yield _Found(match.start(), _Marking.BARE, numbers)
