"""MMAD as a task is usually written for lmms-eval: each question opens its full-size images."""

import json
import os
from pathlib import Path
from typing import Any

import datasets
from PIL import Image


def rows(_: datasets.Dataset) -> datasets.Dataset:
    entries = json.loads(Path(os.environ["MMAD_DATA"], "mmad.json").read_text())
    return datasets.Dataset.from_list(
        [
            {"keys": [*entry["random_templates"], key], "text": str(question["Options"])}
            for key, entry in entries.items()
            for question in entry["conversation"]
        ]
    )


def images(doc: dict[str, Any]) -> list[Image.Image]:
    return [Image.open(Path(os.environ["MMAD_DATA"], key)).convert("RGB") for key in doc["keys"]]


def no_images(doc: dict[str, Any]) -> list[Image.Image]:
    return []


def verdict(doc: dict[str, Any], results: list[str]) -> dict[str, bool]:
    return {"right": results[0] == "A"}
