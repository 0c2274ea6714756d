"""True boxes from defect masks, by the rule that made the official manifest."""

from pathlib import PurePosixPath
from typing import Any

import cv2
import numpy as np
from tqdm import tqdm

from mmad_tasks.benchmark.keys import category_of, is_normal, source_of
from mmad_tasks.data import pins
from mmad_tasks.data.annotations import QuestionEntry, read_entries
from mmad_tasks.data.images import opened
from mmad_tasks.data.roots import Root
from mmad_tasks.errors import MMADError, log


def component_boxes(mask: np.ndarray) -> list[list[int]]:
    """The xyxy bounds of each 8-connected part of the non-zero pixels, with exclusive ends."""
    stats = cv2.connectedComponentsWithStats((mask != 0).astype(np.uint8), connectivity=8)[2]
    return [[x, y, x + width, y + height] for x, y, width, height, _ in stats[1:].tolist()]


def manifest_from_masks(root: Root, sources: tuple[str, ...]) -> dict[str, dict[str, Any]]:
    """A box manifest for the abnormal images of the root's question file that name a mask."""
    entries = {
        key: entry
        for key, entry in read_entries(root.annotation(pins.QUESTIONS), QuestionEntry).items()
        if entry.mask_path and not is_normal(key) and (not sources or source_of(key) in sources)
    }
    if not entries:
        raise MMADError(f"No abnormal image in {pins.QUESTIONS} has a mask_path. Add them.")
    paths = {key: "/".join([*key.split("/")[:2], str(entries[key].mask_path)]) for key in entries}
    files = {key: _mask_files(root, path) for key, path in paths.items()}
    root.require([*entries, *(file for listed in files.values() for file in listed)])

    manifest = {}
    for key, entry in tqdm(entries.items(), "Reading masks", disable=None):
        with opened(root.read(key), key) as image:
            width, height = image.size
        mask = np.any([_read_mask(root, file, (width, height)) for file in files[key]], axis=0)
        if not mask.any():
            log.info("Left out %s: its mask is empty.", key)
            continue
        manifest[key] = {
            "image_path": key,
            "dataset": key.partition("/")[0],
            "category": category_of(key),
            "width": width,
            "height": height,
            "mask_path": paths[key],
            "mask_files": files[key],
            "gt_boxes": component_boxes(mask),
            "similar_templates": entry.similar_templates,
            "random_templates": entry.random_templates,
        }
    return manifest


def _mask_files(root: Root, path: str) -> list[str]:
    if root.has(path):
        return [path]
    # MVTec-LOCO names a folder of masks, four times with a stray ".png".
    return root.files_under(str(PurePosixPath(path).with_suffix(""))) or [path]


def _read_mask(root: Root, key: str, size: tuple[int, int]) -> np.ndarray:
    with opened(root.read(key), key) as image:
        if image.size != size:
            raise MMADError(f"{key} is {image.size}, but its image is {size}. Resize the mask.")
        # A dark colour can turn into grey 0, and an alpha channel is non-zero everywhere.
        pixels = np.asarray(image if len(image.getbands()) == 1 else image.convert("RGB"))
    return np.atleast_3d(pixels).max(axis=2)
