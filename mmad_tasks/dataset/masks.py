"""True boxes from defect masks, by the rule that made the official manifest."""

from pathlib import PurePosixPath
from typing import Any

import cv2
import numpy as np
from tqdm import tqdm

from mmad_tasks.core.image_keys import category_of, folder_of, is_normal, source_of
from mmad_tasks.dataset import pins
from mmad_tasks.dataset.annotations import Entry, Key, read_entries
from mmad_tasks.dataset.images import opened
from mmad_tasks.dataset.pixels import values
from mmad_tasks.dataset.roots import Root
from mmad_tasks.errors import MMADError, log


class _MaskedEntry(Entry):
    mask_path: Key | None = None  # From the category's folder.


def component_boxes(mask: np.ndarray) -> list[list[int]]:
    """The xyxy bounds of each 8-connected part of the non-zero pixels, with exclusive ends."""
    stats = cv2.connectedComponentsWithStats((mask != 0).astype(np.uint8), connectivity=8)[2]
    return [[x, y, x + width, y + height] for x, y, width, height, _ in stats[1:].tolist()]


def manifest_from_masks(
    root: Root, sources: tuple[str, ...], from_hub: bool
) -> dict[str, dict[str, Any]]:
    """A box manifest for the abnormal images of the root's question file that have a mask."""
    entries = {
        key: entry
        for key, entry in read_entries(root.annotation(pins.QUESTIONS), _MaskedEntry).items()
        if not is_normal(key) and (not sources or source_of(key) in sources)
    }
    paths = {
        key: "/".join([*key.split("/")[:2], entry.mask_path])
        for key, entry in entries.items()
        if entry.mask_path
    }
    if from_hub:
        # The images first: they bring MVTec-LOCO's whole zip, and only then can its folders of
        # masks be listed.
        root.require(entries)
        root.require(path for path in paths.values() if not _named_masks(root, path))
    files = _mask_files(root, list(entries), paths)
    root.require(files)

    manifest = {}
    for key in tqdm(files, "Reading masks", disable=None):
        with opened(root.read(key), key) as image:
            width, height = image.size
        mask = np.any([_read_mask(root, file, (width, height)) for file in files[key]], axis=0)
        if not mask.any():
            log.info("Left out %r: its mask is empty.", key)
            continue
        manifest[key] = {
            "image_path": key,
            "dataset": folder_of(key),
            "category": category_of(key),
            "width": width,
            "height": height,
            "mask_path": paths.get(key),
            "mask_files": files[key],
            "gt_boxes": component_boxes(mask),
            "similar_templates": entries[key].similar_templates,
            "random_templates": entries[key].random_templates,
        }
    if not manifest:
        raise MMADError("Every mask is empty. A defect must be non-zero in its mask.")
    return manifest


def _mask_files(root: Root, keys: list[str], paths: dict[str, str]) -> dict[str, list[str]]:
    """The masks of each image that has any. The others are left out, with a notice."""
    named = {key: found for key, path in paths.items() if (found := _named_masks(root, path))}
    originals = {
        key: [file] for key in keys if key not in named and (file := _original_mask(root, key))
    }
    files = named | originals
    if not files:
        example = f", such as {next(iter(paths.values()))}" if paths else ""
        raise MMADError(
            f"No abnormal image in {pins.QUESTIONS} has a mask. Give each a mask_path, from its "
            f"category's folder, and put the masks there{example}."
        )
    if originals:
        log.info(
            "Used MVTec AD's own masks where DS-MVTec's are missing: %d. DS-MVTec relabels the "
            "images, so some boxes may differ from the official ones.",
            len(originals),
        )
    if lacking := [key for key in keys if key not in files]:
        log.info("Left out the images with no mask: %d, such as %r.", len(lacking), lacking[0])
    return {key: files[key] for key in keys if key in files}


def _named_masks(root: Root, path: str) -> list[str]:
    if root.has(path):
        return [path]
    # MVTec-LOCO names a folder of masks, four times with a stray ".png".
    return root.files_under(str(PurePosixPath(path).with_suffix("")))


def _original_mask(root: Root, key: str) -> str | None:
    """MVTec AD's own mask of one of its test images, if the root has it."""
    path = PurePosixPath(key)
    file = f"MVTec-AD/{category_of(key)}/ground_truth/{path.parent.name}/{path.stem}_mask.png"
    return file if source_of(key) == "MVTec" and root.has(file) else None


def _read_mask(root: Root, key: str, size: tuple[int, int]) -> np.ndarray:
    with opened(root.read(key), key) as image:
        if image.size != size:
            raise MMADError(f"{key} is {image.size}, but its image is {size}. Resize the mask.")
        pixels = values(image)  # Not as grey, in which a dark colour can turn into 0.
    mask = pixels[..., :3].max(axis=2) * pixels[..., 3:].all(axis=2)  # Transparent is no defect.
    # JPEG leaves faint noise around every edge.
    return mask > mask.max() / 2 if image.format == "JPEG" else mask != 0
