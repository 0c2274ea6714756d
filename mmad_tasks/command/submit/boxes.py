"""A box run's bundle: the files that the official scripts write. MMAD-BBox has no leaderboard."""

import hashlib
import json
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from mmad_tasks import secrets
from mmad_tasks.boxes import metrics
from mmad_tasks.boxes.query import BoxRecord
from mmad_tasks.command.submit.submission import Contents, Submission
from mmad_tasks.core.image_keys import category_of, folder_of
from mmad_tasks.runs.run import Run

PREDICTIONS, SUMMARY = "predictions.jsonl", "summary.json"
NAME_PATTERNS = (PREDICTIONS, SUMMARY)


def contents(submission: Submission) -> Contents:
    scores = submission.run.metrics
    return Contents(
        benchmark="MMAD-BBox",
        hub_task="object-detection",
        scores=scores,
        attachments=_files(submission.run),
        verdict=f"mask_iou {scores['mask_iou']:.4f}. MMAD-BBox has no leaderboard, so no row.",
    )


def _files(run: Run) -> dict[str, str]:
    records = run.records
    rows = list(map(_prediction, records))
    if run.info.is_live:  # An official file need not tell these, so none are claimed for it.
        rows = [row | _request_facts(record) for row, record in zip(rows, records, strict=True)]
    predictions = "".join(json.dumps(row) + "\n" for row in rows)
    summary = _overlap(records) | {
        "prediction_rows": len(rows),
        "missing_predictions": 0,
        "prediction_coverage": 1.0,
        "images_without_predicted_boxes": sum(not record.boxes for record in records),
        "status_counts": Counter(row["status"] for row in rows),
        "denominator": "All images of the run; one with no predicted box scores zero",
        "coordinate_space": "original pixels; xyxy; x2/y2 exclusive",
        "per_dataset": _overlap_by(records, folder_of),
        "per_category": _overlap_by(records, lambda key: f"{folder_of(key)}/{category_of(key)}"),
        "annotations_sha256": run.info.data_sha256,
        "predictions_sha256": hashlib.sha256(predictions.encode()).hexdigest(),
        "condition": None,
    }
    return {PREDICTIONS: predictions, SUMMARY: json.dumps(summary, indent=2) + "\n"}


def _prediction(record: BoxRecord) -> dict[str, Any]:
    return {
        "image_path": record.image,
        "pred_boxes": record.boxes,
        "coordinate_space": "original",
        "original_size": record.size,
        "status": "ok" if record.boxes else "no_box",
    }


def _request_facts(record: BoxRecord) -> dict[str, Any]:
    return {
        "processed_size": record.sent_size,
        "template_path": record.references[0] if record.references else None,
        "raw": "" if record.failure else secrets.redact(record.reply),  # An error may be private.
        "generation_hit_token_limit": record.cut_off,
    }


def _overlap(records: Sequence[BoxRecord]) -> dict[str, Any]:
    scores = metrics.overlap_metrics(records)
    return {
        "samples": len(records),
        "miou": scores["mask_iou"],
        "accuracy_at_iou": {str(t): scores[f"acc@{t}"] for t in metrics.THRESHOLDS},
    }


def _overlap_by(records: Sequence[BoxRecord], name_of_key: Callable[[str], str]) -> dict[str, Any]:
    groups = metrics.grouped(records, name_of_key)
    return {name: _overlap(group) for name, group in groups.items()}
