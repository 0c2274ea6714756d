"""Generated dataset roots with MMAD's shapes and sizes."""

import json
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np

# A folder, size and file type for each source, as in the real data.
REAL = (
    ("DS-MVTec/part", (1024, 1024), ".png"),
    ("VisA/part", (1284, 1168), ".jpg"),
    ("MVTec-LOCO/part", (1700, 1000), ".png"),
    ("GoodsAD/part", (3000, 3000), ".jpg"),
)
TINY = tuple((folder, (64, 64), ".png") for folder, _, _ in REAL)
_TYPES = ("Classification", "Localization", "Description", "Analysis")


def photo(size: tuple[int, int], seed: int) -> np.ndarray:
    """Smooth shapes, texture and sensor noise, which compress about as the real photos do."""
    random = np.random.default_rng(seed)
    shapes = cv2.resize(
        random.uniform(40, 215, (9, 9, 3)).astype(np.float32), size, interpolation=cv2.INTER_CUBIC
    )
    texture = cv2.resize(random.normal(0, 6, (size[1] // 8, size[0] // 8)).astype(np.float32), size)
    noise = 1.2 * random.standard_normal((size[1], size[0], 3), np.float32)
    return (shapes + texture[..., None] + noise).clip(0, 255).astype(np.uint8)


def make_root(
    folder: Path, questions: int, sources: Sequence[Any] = REAL, references: int = 1
) -> Path:
    """About 4.74 questions an image. No two images share a reference, which is the hardest case."""
    images = round(questions / 4.742)
    entries, boxes = {}, {}
    for n in range(images):
        place, size, suffix = sources[n * len(sources) // images]
        key = f"{place}/test/bad/{n}{suffix}"
        templates = [f"{place}/train/good/{n}-{k}{suffix}" for k in range(references)]
        for k, name in enumerate([key, *templates]):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            cv2.imwrite(str(folder / name), photo(size, 10 * n + k), _options(suffix))
        count = (n + 1) * questions // images - n * questions // images
        lists = {"random_templates": templates, "similar_templates": templates}
        entries[key] = {"conversation": [_question(n, k) for k in range(count)], **lists}
        boxes[key] = {"width": size[0], "height": size[1], "gt_boxes": [[8, 8, 40, 40]], **lists}
    (folder / "mmad.json").write_text(json.dumps(entries))
    (folder / "mmad_bbox.json").write_text(json.dumps(boxes))
    return folder


def zipped(root: Path, folder: Path) -> Path:
    folder.mkdir()
    for path in root.iterdir():
        if path.is_file():
            (folder / path.name).write_bytes(path.read_bytes())
            continue
        with zipfile.ZipFile(
            folder / f"{path.name}.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1
        ) as archive:
            for file in path.rglob("*.*"):
                archive.write(file, file.relative_to(root))
    return folder


def _options(suffix: str) -> list[int]:
    return [cv2.IMWRITE_JPEG_QUALITY, 92] if suffix == ".jpg" else []


def _question(image: int, number: int) -> dict[str, Any]:
    if number == 0:
        options, question_type = ["Yes.", "No."], "Anomaly Detection"
        text = "Does this part have a defect of any kind?"
    else:
        places = ("top left corner", "middle of the part", "lower edge", "right-hand side")
        options = [f"A mark of {image % 9 + 1} mm on the {place}." for place in places]
        question_type = f"Defect {_TYPES[(number - 1) % 4]}"
        text = (
            f"This part has a defect. Which statement on its {question_type[7:].lower()} is true?"
        )
    return {
        "Question": text,
        "Answer": "A",
        "Options": dict(zip("ABCD", options, strict=False)),
        "type": question_type,
    }
