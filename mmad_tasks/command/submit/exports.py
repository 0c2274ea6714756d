"""Predictions and scores in the files that the official scripts write, as name and text."""

import csv
import hashlib
import io
import json
import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mmad_tasks import secrets
from mmad_tasks.benchmark import box_metrics, metrics
from mmad_tasks.core.image_keys import category_of, folder_of
from mmad_tasks.questions.wording import question_text
from mmad_tasks.questions.question import SUBTASKS
from mmad_tasks.core.run import BoxRecord, QuestionRecord, Run
from mmad_tasks.runs.summary import source_table
from mmad_tasks.core.terminal import printable

PREDICTIONS, SUMMARY = "predictions.jsonl", "summary.json"
NAME_PATTERNS = ("answers_*_shot_*.json", "answers_*_shot_*_accuracy.csv", PREDICTIONS, SUMMARY)

_DETECTION_COLUMNS = [name.capitalize() for name in metrics.DETECTION_METRICS]


def question_files(run: Run, model_name: str) -> dict[str, str]:
    # Only these characters are safe in a file's name everywhere, and none of them is a separator.
    model = re.sub(r"[^\w.+-]+", "-", model_name, flags=re.ASCII)[:100].strip(".-") or "model"
    stem = f"answers_{run.info.protocol.shots}_shot_{model}"
    # One answer a line. Indenting would turn off the fast encoder.
    answers = ",\n".join(map(json.dumps, _answers(run.records)))
    return {f"{stem}.json": f"[\n{answers}\n]\n", f"{stem}_accuracy.csv": _accuracy(run.records)}


def box_files(run: Run) -> dict[str, str]:
    records = run.records
    rows = list(map(_prediction, records))
    if run.info.model.backend:  # An official file need not tell these, so none are claimed for it.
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


def _answers(records: Sequence[QuestionRecord]) -> list[dict[str, Any]]:
    """One answer a question. Of a circular question it is the first wrong one, if there is any."""
    mistakes = defaultdict(list)
    for record in records:
        if not record.correct:
            mistakes[record.image, record.number].append(record)
    return [
        _answer(first if right else mistakes[first.image, first.number][0])
        for first, right in metrics.verdicts(records)
    ]


def _answer(record: QuestionRecord) -> dict[str, Any]:
    stored = record.stored_letters
    options = dict(sorted((stored[shown], text) for shown, text in record.options.items()))
    if not any(options.values()):  # An official file that did not list them.
        options = {}
    right = stored[record.answer]
    answer = {
        "image": record.image,
        "question": {
            "type": "text",
            "text": question_text(record.text, options),
            "options": options,
        },
        "question_type": record.question_type,
        "correct_answer": right,
    }
    if record.letter is None:
        # The official script drops a row without a letter, which would raise the score.
        return answer | {"gpt_answer": "B" if right == "A" else "A", "no_answer": record.rule}
    return answer | {"gpt_answer": stored[record.letter]}


def _accuracy(records: Sequence[QuestionRecord]) -> str:
    detection = metrics.detection_scores(metrics.tally(metrics.verdicts(records)).total)
    detection_rows = np.vstack([detection, metrics.mean(detection, 0)]).tolist()
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["", *SUBTASKS.values(), "Average", *_DETECTION_COLUMNS])
    for (source, scores), more in zip(source_table(records).items(), detection_rows, strict=True):
        writer.writerow([_row_name(source), *("" if math.isnan(x) else x for x in scores + more)])
    return text.getvalue()


def _row_name(source: str) -> str:
    if source == "MVTec":
        return "DS-MVTec"  # As in the published tables.
    # A user's own source can have any name, which a spreadsheet must not take for a formula.
    return printable(source) if source[:1].isalnum() else f"'{printable(source)}"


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
        "raw": secrets.redact(record.reply),
        "generation_hit_token_limit": record.cut_off,
    }


def _overlap(records: Sequence[BoxRecord]) -> dict[str, Any]:
    scores = box_metrics.overlap_metrics(records)
    return {
        "samples": len(records),
        "miou": scores["mask_iou"],
        "accuracy_at_iou": {str(t): scores[f"acc@{t}"] for t in box_metrics.THRESHOLDS},
    }


def _overlap_by(records: Sequence[BoxRecord], name_of_key: Callable[[str], str]) -> dict[str, Any]:
    groups = box_metrics.grouped(records, name_of_key)
    return {name: _overlap(group) for name, group in groups.items()}
