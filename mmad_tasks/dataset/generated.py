"""Drawn parts in MMAD's layout, for the demos and the box probe. They are the same every time."""

import json
import tempfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from PIL import Image, ImageDraw

from mmad_tasks.dataset import pins

_BACKGROUND = (226, 228, 232)


@dataclass(frozen=True)
class Part:
    folder: str
    name: str
    size: tuple[int, int]
    colour: tuple[int, int, int]
    colour_name: str
    holes: int


@dataclass(frozen=True)
class Defect:
    name: str
    colour: tuple[int, int, int]
    extent: tuple[float, float]  # As shares of the image's width and height.
    look: str
    effect: str


_PARTS = (
    Part("DemoMetal/plate", "A metal plate.", (640, 480), (140, 146, 156), "Grey.", 4),
    Part("DemoPlastic/tag", "A plastic tag.", (480, 640), (60, 110, 200), "Blue.", 2),
)
_DEFECTS = (
    Defect("Stain", (220, 30, 30), (0.18, 0.16), "A red patch.", "The part looks dirty."),
    Defect("Crack", (15, 15, 15), (0.24, 0.03), "A thin black line.", "The part may break."),
)
_PLACES = {
    "Top right.": (0.68, 0.3),
    "Bottom left.": (0.32, 0.7),
    "Bottom right.": (0.68, 0.66),
    "Top left.": (0.32, 0.34),
}
# The probe keeps off the diagonal, where a swap of axes would still hit the defect.
_PROBE_PLACES = ("Top right.", "Bottom left.")
_GLARING = tuple(
    Defect("Stain", (255, 0, 0), extent, "", "")
    for extent in ((0.2, 0.2), (0.14, 0.24), (0.24, 0.14))
)


@cache
def generated_root(name: str) -> tempfile.TemporaryDirectory:
    """A folder with the "demo" or "probe" set, which lasts as long as the process."""
    folder = tempfile.TemporaryDirectory(prefix=f"mmad-{name}-")
    defects, places = (_GLARING, _PROBE_PLACES) if name == "probe" else (_DEFECTS, tuple(_PLACES))
    _write_set(Path(folder.name), defects, places)
    return folder


def _write_set(root: Path, defects: tuple[Defect, ...], places: tuple[str, ...]) -> None:
    questions, boxes = {}, {}
    for first, part in enumerate(_PARTS):
        reference = f"{part.folder}/train/good/000.png"
        templates = {"random_templates": [reference], "similar_templates": [reference]}
        normal = f"{part.folder}/test/good/000.png"
        _draw(root / reference, part)
        _draw(root / normal, part, shift=3)
        questions[normal] = {"conversation": _object_questions(part), **templates}
        for n, defect in enumerate(defects):
            key = f"{part.folder}/test/{defect.name.lower()}/{n:03}.png"
            place = places[(len(defects) * first + n) % len(places)]
            box = _box(part, defect, place)
            _draw(root / key, part, shift=-2, patch=(box, defect.colour))
            questions[key] = {"conversation": _defect_questions(defect, place), **templates}
            width, height = part.size
            boxes[key] = {"width": width, "height": height, "gt_boxes": [box], **templates}
    (root / pins.QUESTIONS).write_text(json.dumps(questions))
    (root / pins.BOXES).write_text(json.dumps(boxes))


def _box(part: Part, defect: Defect, place: str) -> list[int]:
    return [
        round((centre + sign * extent / 2) * side)
        for sign in (-1, 1)
        for centre, extent, side in zip(_PLACES[place], defect.extent, part.size, strict=True)
    ]


def _draw(path: Path, part: Part, shift: int = 0, patch: Any = None) -> None:
    image = Image.new("RGB", part.size, _BACKGROUND)
    draw = ImageDraw.Draw(image)
    left, top, right, bottom = 50 + shift, 50, image.width - 50 + shift, image.height - 50
    draw.rounded_rectangle((left, top, right, bottom), 30, part.colour, (90, 90, 96), 3)
    corners = [(x, y) for y in (top + 36, bottom - 36) for x in (left + 36, right - 36)]
    for x, y in corners[: part.holes]:
        draw.ellipse((x - 16, y - 16, x + 16, y + 16), _BACKGROUND)
    if patch:
        (x1, y1, x2, y2), colour = patch
        draw.rectangle((x1, y1, x2 - 1, y2 - 1), colour)
    path.parent.mkdir(parents=True, exist_ok=True)
    image.save(path)


def _question(question_type: str, text: str, right: str, choices: list[str]) -> dict[str, Any]:
    options = dict(zip("ABCD", choices, strict=False))
    answer = "ABCD"[choices.index(right)]
    return {"Question": text, "Answer": answer, "Options": options, "type": question_type}


def _detection(answer: str) -> dict[str, Any]:
    return _question("Anomaly Detection", "Does this part have a defect?", answer, ["Yes.", "No."])


def _object_questions(part: Part) -> list[dict[str, Any]]:
    names = [*(other.name for other in _PARTS), "A glass jar.", "A coil of rope."]
    colours = [*(other.colour_name for other in _PARTS), "Green.", "Yellow."]
    return [
        _detection("No."),
        _question("Object Classification", "Which part is shown?", part.name, names),
        _question("Object Structure", "How many holes has it?", str(part.holes), list("1246")),
        _question("Object Details", "Which colour is the part?", part.colour_name, colours),
    ]


def _defect_questions(defect: Defect, place: str) -> list[dict[str, Any]]:
    if defect not in _DEFECTS:
        return []
    kinds = [*(other.name for other in _DEFECTS), "Missing hole", "Bent corner"]
    looks = [*(other.look for other in _DEFECTS), "A white ring.", "A row of green dots."]
    effects = [*(other.effect for other in _DEFECTS), "It gets lighter.", "It fits better."]
    return [
        _detection("Yes."),
        _question("Defect Classification", "Which kind of defect is it?", defect.name, kinds),
        _question("Defect Localization", "Where on the part is the defect?", place, list(_PLACES)),
        _question("Defect Description", "How does the defect look?", defect.look, looks),
        _question("Defect Analysis", "What follows from the defect?", defect.effect, effects),
    ]
