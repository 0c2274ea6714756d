"""`mmad prepare`: fetch or check the data ahead of a run, or build a box manifest from masks."""

import json
import os
from pathlib import Path

from mmad_tasks.core.settings import Settings, read_settings
from mmad_tasks.core.terminal import printable
from mmad_tasks.core.writing import write_whole
from mmad_tasks.dataset import pins
from mmad_tasks.dataset.masks import manifest_from_masks
from mmad_tasks.dataset.roots import Root, open_root
from mmad_tasks.errors import MMADError, log
from mmad_tasks.evaluation.plan import Plan
from mmad_tasks.evaluation.task_files import protocol_of

# Between them, these show every image that any task shows. The largest comes first, so that the
# choice between a whole zip and single images is made on most of what is wanted.
_EVERYTHING = ["mmad_8shot", "mmad_1shot_plus", "mmad_bbox"]


def prepare(tasks: str | None, limit: int | None) -> None:
    """Try every task, so that one run of the command shows all that is lacking."""
    if limit is not None and limit < 1:
        raise MMADError(f"--limit must be 1 or more, not {limit}.")
    settings = read_settings()
    root = open_root(settings.data)
    names = _default_tasks(settings, root, limit) if tasks is None else tasks.split(",")
    protocols = {name: protocol_of(name) for name in map(str.strip, names)}

    problems = []
    for name, protocol in protocols.items():
        try:
            print(f"{name}: ready, {_require(Plan(protocol, settings), limit):,} images")
        except MMADError as error:
            print(f"{name}: not ready")
            problems.append(str(error))
    if not settings.data and not all(protocol.generated for protocol in protocols.values()):
        try:  # It is small, and lets mmad_knowledge run offline on the same images.
            root.annotation(pins.KNOWLEDGE)
        except MMADError as error:
            problems.append(str(error))
    if problems:
        raise MMADError("\n".join(dict.fromkeys(problems)))


def write_manifest(output: Path) -> None:
    if os.path.lexists(output):
        raise MMADError(f"{output} exists, and is never overwritten. Name a new file with -o.")
    settings = read_settings()
    root = open_root(settings.data)
    manifest = manifest_from_masks(root, settings.sources, from_hub=not settings.data)
    write_whole(output, json.dumps(manifest, indent=2) + "\n")
    boxes = sum(len(entry["gt_boxes"]) for entry in manifest.values())
    print(f"Wrote {boxes:,} boxes of {len(manifest):,} images to {printable(str(output))}")


def _default_tasks(settings: Settings, root: Root, limit: int | None) -> list[str]:
    if not settings.data:
        return ["mmad", "mmad_bbox"] if limit else _EVERYTHING
    try:
        root.annotation(pins.BOXES)
    except MMADError as error:  # A copy of the Hub dataset lacks it, and is whole for `mmad`.
        log.info("The box tasks cannot run. %s", error)
        return ["mmad"]
    return ["mmad", "mmad_bbox"]


def _require(plan: Plan, limit: int | None) -> int:
    """Find or fetch the images that a run reads, and count them."""
    items = plan.selected(limit)
    keys = plan.image_keys(items)
    try:
        plan.require(items)
    except MMADError:
        if plan.settings.data:  # The error itself names only the first few.
            for key in keys:
                if not plan.root.has(key):
                    print(f"lacking: {printable(key)}")
        raise
    return len(keys)
