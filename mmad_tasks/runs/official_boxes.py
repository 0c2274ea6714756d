"""The box-prediction file that the authors' runner writes."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from mmad_tasks.boxes.entry import BoxEntry
from mmad_tasks.boxes.formats import overflows
from mmad_tasks.boxes.iou import mask_iou
from mmad_tasks.boxes.parsing import WrittenBox
from mmad_tasks.boxes.query import BoxRecord
from mmad_tasks.core.identity import Model
from mmad_tasks.core.protocol import Protocol
from mmad_tasks.core.request import Size
from mmad_tasks.core.settings import read_settings
from mmad_tasks.dataset import pins
from mmad_tasks.dataset.annotations import Key, read_entries, sha256_of
from mmad_tasks.dataset.json_files import json_lines, validated
from mmad_tasks.dataset.roots import open_root
from mmad_tasks.errors import MMADError, log
from mmad_tasks.runs.run import Run, RunInfo

Coordinate = Annotated[float, Field(strict=True, allow_inf_nan=False)]


class _Prediction(BaseModel):
    image_path: Key
    pred_boxes: list[tuple[Coordinate, Coordinate, Coordinate, Coordinate]]
    coordinate_space: Literal["original"] = "original"
    original_size: Size | None = None
    template_path: Key | None = None
    raw: str | None = None
    generation_hit_token_limit: bool | None = None


def read_predictions(text: str, path: Path) -> Run:
    """A record for every image of the manifest: one that the file lacks scores 0."""
    rows = [
        (line, validated(_Prediction, row, f"{path}, line {line}"))
        for line, row in json_lines(text, path)
    ]
    manifest_path = open_root(read_settings().data).annotation(pins.BOXES)
    manifest = read_entries(manifest_path, BoxEntry)
    lines: dict[str, int] = {}
    for line, row in rows:
        key, where = row.image_path, f"{path}, line {line}"
        if key not in manifest:
            raise MMADError(
                f"{where}: unknown image {key}, which {manifest_path} does not list. Correct the "
                "path, or set MMAD_DATA to the root that the predictions were made for."
            )
        if lines.setdefault(key, line) != line:
            raise MMADError(
                f"{where}: a duplicate of line {lines[key]} ({key}), as when a second pass is "
                "appended to the first. Keep only one pass."
            )
        if row.original_size not in (None, size := (manifest[key].width, manifest[key].height)):
            raise MMADError(f"{where}: original_size is {row.original_size}, but {key} is {size}.")

    given = {row.image_path: row for _, row in rows}
    if missing := len(manifest) - len(given):
        log.info("%s: %d of %d images are missing and score 0.", path, missing, len(manifest))
    # One reference is the runner's default. With none, it writes template_path as null.
    no_reference = all(
        "template_path" in row.model_fields_set and not row.template_path for row in given.values()
    )
    info = RunInfo(
        task="official_boxes",
        origin="official",
        box_format="original",
        missing=missing,
        protocol=Protocol(asks="boxes", references="similar", shots=0 if no_reference else 1),
        data_sha256=sha256_of(manifest_path),
        model=Model(name=path.stem),
    )
    records = [
        _box_record(given.get(key) or _Prediction(image_path=key, pred_boxes=[]), entry)
        for key, entry in manifest.items()
    ]
    return Run(info, records)


def _box_record(row: _Prediction, entry: BoxEntry) -> BoxRecord:
    """The boxes as the file gives them. Its `raw` is only kept, as it names no format."""
    size = (entry.width, entry.height)
    return BoxRecord(
        image=row.image_path,
        references=(row.template_path,) if row.template_path else (),
        size=size,
        sent_size=size,
        true_boxes=tuple(entry.gt_boxes),
        reply=row.raw or "",
        cut_off=bool(row.generation_hit_token_limit),
        boxes=tuple(row.pred_boxes),
        out_of_range=sum(overflows(WrittenBox(box), "pixels", size) for box in row.pred_boxes),
        iou=mask_iou(row.pred_boxes, entry.gt_boxes, *size),
    )
