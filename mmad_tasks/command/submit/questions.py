"""A question run's bundle: its row, and the files that the official scripts write."""

import csv
import io
import json
import math
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from mmad_tasks.command.submit.listings import table_row
from mmad_tasks.command.submit.submission import Contents, Submission
from mmad_tasks.core.terminal import printable
from mmad_tasks.questions import metrics
from mmad_tasks.questions.question import SHORT_NAMES, SUBTASKS, QuestionRecord
from mmad_tasks.questions.wording import question_text
from mmad_tasks.runs.leaderboard import MAIN
from mmad_tasks.runs.run import Run

NAME_PATTERNS = ("answers_*_shot_*.json", "answers_*_shot_*_accuracy.csv")

_DETECTION_COLUMNS = [name.capitalize() for name in metrics.DETECTION_METRICS]


def contents(submission: Submission) -> Contents:
    standing, scores = submission.standing, submission.run.metrics
    verdict = f"Main track, accuracy {scores['accuracy']:.2f}: it meets all five rules."
    if standing.protocol != MAIN:
        verdict = (
            f"Additional table, accuracy {scores['accuracy']:.2f} (protocol "
            f"{standing.protocol}, shots {standing.shots}, coverage {standing.coverage}):"
        )
    names = SHORT_NAMES | {"accuracy": "Average"}
    return Contents(
        benchmark="MMAD",
        hub_task="visual-question-answering",
        hub_revision=submission.pin.revision if submission.pin else None,
        scores={names[name]: scores[name] for name in names if not math.isnan(scores[name])},
        attachments=_files(submission.run, submission.name),
        verdict=verdict,
        row=table_row(submission),
        unanswered=Counter(r.rule for r in submission.run.records if r.letter is None),
    )


def _files(run: Run, model_name: str) -> dict[str, str]:
    # Only these characters are safe in a file's name everywhere, and none of them is a separator.
    model = re.sub(r"[^\w.+-]+", "-", model_name, flags=re.ASCII)[:100].strip(".-") or "model"
    stem = f"answers_{run.info.protocol.shots}_shot_{model}"
    # One answer a line. Indenting would turn off the fast encoder.
    answers = ",\n".join(map(json.dumps, _answers(run.records)))
    return {f"{stem}.json": f"[\n{answers}\n]\n", f"{stem}_accuracy.csv": _accuracy(run.records)}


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
    tally = metrics.tally(metrics.verdicts(records))
    table, detection = metrics.source_table(tally), metrics.detection_scores(tally.total)
    detection_rows = np.vstack([detection, metrics.mean(detection, 0)]).tolist()
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["", *SUBTASKS.values(), "Average", *_DETECTION_COLUMNS])
    for (source, scores), more in zip(table.items(), detection_rows, strict=True):
        writer.writerow([_row_name(source), *("" if math.isnan(x) else x for x in scores + more)])
    return text.getvalue()


def _row_name(source: str) -> str:
    if source == "MVTec":
        return "DS-MVTec"  # As in the published tables.
    # A user's own source can have any name, which a spreadsheet must not take for a formula.
    return printable(source) if source[:1].isalnum() else f"'{printable(source)}"
