"""Find the boxes in a model's reply. What their numbers mean is left to `formats.py`.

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

from mmad_tasks.boxes import corner_words
from mmad_tasks.core.reply_text import is_failure, without_reasoning

PARSER_VERSION = 2  # In every signature. Raise it with any change that can move a score.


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
    doubtful: bool = False  # Counts only if the numbers themselves look like a box.


_LARGEST = 1e100  # Beyond any image, yet still finite after scaling.
_WINDOW = 60  # How many characters before a box can say what it is.
_CLAUSE = 300  # How many characters can part the two corners of a box.
_NUMBER = r"-?(?<![\d.])(?:\d+(?:\.\d+)?|\.\d+)(?:e[-+]?\d+)?"


def parse_boxes(reply: str | None) -> list[list[float]]:
    """The boxes in a reply: four numbers each, as written, before any conversion.

    Named coordinates come as x1, y1, x2, y2. Incomplete boxes and drafts in reasoning are left out.
    """
    if reply is None or is_failure(reply):
        return []
    return [list(box.numbers) for box in read_boxes(reply)]


def read_boxes(text: str) -> list[WrittenBox]:
    """As `parse_boxes`, for a text known to be the model's. Boxes tell if their axes were named."""
    text = _without_decoration(_answer(text.lower().translate(_PLAIN_CHARACTERS)))
    readers = _lists, _corner_pairs, _named_coordinates, _ranges, _location_tokens, _bare_numbers
    found = [box for reader in readers for box in reader(text) if _is_credible(box)]
    clearest = max((box.marking for box in found), default=None)
    return [
        WrittenBox(tuple(box.numbers), box.named_axes)
        for box in sorted(found)
        if box.marking == clearest
    ]


def _is_credible(box: _Found) -> bool:
    a, b, c, d = box.numbers
    if box.doubtful and (a >= c or b >= d or (b, c, d) == (a + 1, a + 2, a + 3)):
        return False
    return all(abs(number) < _LARGEST for number in box.numbers)


# Full-width punctuation and all quotes become plain; Markdown's and LaTeX's marks are removed.
_PLAIN_CHARACTERS = str.maketrans("，、：（）［］【】−'“”‘’", ',,:()[][]-"""""', "*`$")
_DECORATION = re.compile(
    r"(?<=[\d,]) ?(?://|# )[^\n\[\]{}]{0,80}$"  # A comment inside JSON.
    r"|(?<=\d) ?(?:px|pixels?)\b"
    r"|(?<=\d)\.(?=[,\]])"  # NumPy's way to write a whole number.
    r"|\\(?:left|right|text)?",
    re.MULTILINE,
)
# "x-coordinate around 120" and "x1 ≈ 120" become "x=120" and "x1=120".
_ROUGHLY = r"(?:around|about|approximately|approx\.?|roughly|near|[≈~])"
_WORDY_VALUE = re.compile(
    r"\b([xy](?:_?(?:[12]|min|max))?)(?=[- ](?:coord|value)|[a-z:= ]{0,7}"
    rf"{_ROUGHLY})(?:[- ](?:coordinate|coord|value))?"
    rf"(?: is at| is| of| at| ?[:=])? ?{_ROUGHLY}? ?(?=\d)"
)


def _answer(reply: str) -> str:
    """The last <answer> block, as in the official runner, or else all but the reasoning."""
    text, _ = without_reasoning(reply)
    closed = text.rpartition("</answer>")[0]
    return (closed if "<answer>" in closed else text).rpartition("<answer>")[2]


def _without_decoration(text: str) -> str:
    text = _DECORATION.sub("", text.replace("\\n", "\n").replace("\\t", " ").replace("\r", ""))
    text = re.sub(r"\s+", lambda space: "\n" if "\n" in space[0] else " ", text)
    return _WORDY_VALUE.sub(r"\1=", text)


def _numbers(text: str) -> list[float]:
    return [float(number) for number in re.findall(_NUMBER, text)]


_BOX_MARK = re.compile(
    r'(?:(?:box|coord|location|position|region|rect|bound)[\w ]*"\s?[:=]|[{,]\s?b?box\w*:'
    r'|<\|?(?:b?box|box_start|begin_of_box|det)\|?>|boxed)[\s\[({"]*$'
)
_OTHER_MARK = re.compile(
    r"(?:(?<![a-z])(?:rgba?|cmyk|scores|confidences|probabilities|ids|indices|counts"
    r"|(?:image|tensor|input)[_ ](?:size|shape|dimensions)|centers|centres|polygon|segmentation)"
    r'(?: (?:is|are|of|at|values?))?|"(?:label|description|points?|point_2d)"|<point>)'
    r'[\s"=:\[({]*$'
)
# "Color" and "bent pins" name defects, but a colour or a list of pins can be four numbers too.
_DOUBTFUL_MARK = re.compile(
    r"(?:colou?r|size|shape|resolution|sized from|\b(?!coord|box|defect|corner)[a-z]{3,}s)"
    r'(?: (?:is|are|of))?[\s"=:\[({]*$'
)


def _in_context(pattern: re.Pattern[str], text: str) -> Iterator[tuple[_Found, str, str]]:
    """The matches not labelled as something else, each with the text before it and its own."""
    label, previous_end = "", 0
    for match in pattern.finditer(text):
        lead = text[max(previous_end, match.start() - _WINDOW) : match.start()]
        previous_end = match.end()
        if lead.strip(' \n,;[](){}"'):  # Otherwise a list goes on, under the same label.
            label = lead
        if _BOX_MARK.search(label):
            marking, doubtful = _Marking.EXPLICIT, False
        elif not _OTHER_MARK.search(label):
            marking, doubtful = _Marking.PROSE, bool(_DOUBTFUL_MARK.search(label))
        else:
            continue
        yield _Found(match.start(), marking, _numbers(match[0]), doubtful=doubtful), lead, match[0]


_COMMA = r'"?(?:\s?[,;]\s?|\s)"?'
_LIST = re.compile(
    rf'(?<=[\[({{>])\s?"?{_NUMBER}(?:{_COMMA}{_NUMBER}){{3}}"?,?\s?(?=[\])}}<])'
    rf'|(?<=:)\s?"{_NUMBER}(?:(?:, ?| ){_NUMBER}){{3}}"'
)


def _lists(text: str) -> Iterator[_Found]:
    """Exactly four numbers in brackets, tags or quotes. A list that was cut off has no end."""
    return (box for box, _, _ in _in_context(_LIST, text))


_XY = rf"\s?{_NUMBER}{_COMMA}{_NUMBER}\s?"
_POINT = re.compile(
    rf"[\[(]{_XY}[\])]"
    rf'|[{{(]\s?"?x"?[:=] ?{_NUMBER},\s?"?y"?[:=] ?{_NUMBER}\s?[}})]'
    rf"|\bx ?[:=] ?{_NUMBER}(?:[,;]? ?|,? and (?:an? |the )?|,?\n(?:- )?)y ?[:=] ?{_NUMBER}"
)
_POLYGON = re.compile(rf"\[{_XY}\](?:,\s?\[{_XY}\]){{2,}}")


def _corner_pairs(text: str) -> Iterator[_Found]:
    """Two points that are joined as Qwen2-VL joins them, or by words that make them corners."""
    first, before, end = None, "", 0
    # Outlines are blanked, not removed, so that positions agree with the other readers'.
    text = _POLYGON.sub(lambda polygon: "_" * len(polygon[0]), text)
    for point, _, written in _in_context(_POINT, text):
        between = text[max(end, point.position - _CLAUSE) : point.position]
        end = point.position + len(written)
        if first and corner_words.are_corners(before, between):
            if any(first.numbers) or not corner_words.is_frame(before, between):
                numbers = [*first.numbers, *point.numbers]
                yield first._replace(numbers=numbers, named_axes="x" in written)
            first = None
        elif first and corner_words.are_reversed(before, between):
            numbers = [*point.numbers, *first.numbers]
            yield first._replace(numbers=numbers, named_axes="x" in written)
            first = None
        elif not (first and corner_words.is_spare(between)):
            first, before = point, between


_ROLE_NAMES = {
    "x0": "x0",
    "y0": "y0",
    "x1": "x1 xmin minx left xstart startx topleftx",
    "y1": "y1 ymin miny top ystart starty toplefty",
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
_CUT_OFF = "", ".", "e", "e-"  # What is left after the digits when a reply ends within a number.
_NAMED_VALUE = re.compile(
    rf"(?<![\w-])(?P<name>[a-z][\w-]{{0,15}})"
    rf'(?:"? ?[:=>]|(?: edge)? (?:is at|is|at))\s?"?(?P<number>{_NUMBER})'
    r'|\},\s?"size":\s?\{'  # Passed over, which joins a position to the size after it.
    r"|[{}]|\.\s"
)


def _named_coordinates(text: str) -> Iterator[_Found]:
    """Coordinates given by name, all in one JSON object or else in one sentence."""
    scopes: list[dict[str, float]] = [{}]
    for match in _NAMED_VALUE.finditer(text):
        in_json = len(scopes) > 1
        role = _ROLES.get(re.sub("^b?box|[-_]", "", match["name"] or ""))
        if match[0] == "{":
            scopes.append({})
        elif match[0] == "}" and in_json:
            scopes.pop()
        elif match[0].startswith(".") and not in_json:
            scopes[-1].clear()
        elif role and not (in_json and text[match.end() : match.end() + 2] in _CUT_OFF):
            scopes[-1][role] = float(match["number"])
            if corners := _corners(scopes[-1]):
                marking = _Marking.EXPLICIT if in_json else _Marking.PROSE
                yield _Found(match.start(), marking, corners, named_axes=True)
                scopes[-1].clear()


def _corners(values: dict[str, float]) -> list[float] | None:
    match values:
        case {"x1": x1, "y1": y1, "x2": x2, "y2": y2}:
            return [x1, y1, x2, y2]
        case {"x0": x0, "y0": y0, "x1": x1, "y1": y1}:
            return [x0, y0, x1, y1]
        case {"cx": x, "cy": y, "w": w, "h": h}:
            return [x - w / 2, y - h / 2, x + w / 2, y + h / 2]
        # A plain x and y with a size are the top-left corner, as in COCO and on screens.
        case {"x": x, "y": y, "w": w, "h": h} | {"x1": x, "y1": y, "w": w, "h": h}:
            return [x, y, x + w, y + h]
    return None


_RANGE = rf"[^\d.]{{1,20}}?({_NUMBER}) ?(?:to|and|[-–,]) ?(?:[xy] ?= ?)?({_NUMBER})"
_RANGES = re.compile(rf"\bx(?![a-z\d]){_RANGE}[^\d]{{1,30}}?\by(?![a-z\d]){_RANGE}")


def _ranges(text: str) -> Iterator[_Found]:
    """An extent along each axis, as in "x from 10 to 30 and y from 20 to 40"."""
    for match in _RANGES.finditer(text):
        x1, x2, y1, y2 = map(float, match.groups())
        yield _Found(match.start(), _Marking.BARE, [x1, y1, x2, y2], named_axes=True, doubtful=True)


_LOCATION_TOKENS = re.compile(r"<loc_?(\d+)> ?" * 4)


def _location_tokens(text: str) -> Iterator[_Found]:
    """PaliGemma's <loc0123> and Florence-2's <loc_123>."""
    for match in _LOCATION_TOKENS.finditer(text):
        yield _Found(match.start(), _Marking.EXPLICIT, [float(n) for n in match.groups()])


_RUN = re.compile(rf"{_NUMBER}(?P<gap> ?[,|] ?| ){_NUMBER}(?:(?P=gap){_NUMBER})*")
_INTRODUCTION = re.compile(r'(?:^|[\n:=]|",|\bat|(?:box|coordinates)[a-z ]*) ?$')
_OPENING = re.compile(r"(?:[\[(]|box>)\s?$")


def _bare_numbers(text: str) -> Iterator[_Found]:
    """Numbers with nothing around them, as remain when decoding strips a model's tags."""
    for run, lead, written in _in_context(_RUN, text):
        if len(run.numbers) % 4 or _OPENING.search(lead):
            continue
        if "," in written and (
            len(run.numbers) > 4 or run.doubtful or not _INTRODUCTION.search(lead)
        ):
            continue  # Commas also make the lists of an ordinary sentence.
        for start in range(0, len(run.numbers), 4):
            numbers = run.numbers[start : start + 4]
            yield _Found(run.position + start, _Marking.BARE, numbers, doubtful=True)
