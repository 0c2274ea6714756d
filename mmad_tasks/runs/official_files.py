"""The files that the authors' runners write: answers to questions, and predicted boxes."""

import re
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from mmad_tasks.boxes.formats import Size, overflows
from mmad_tasks.boxes.parsing import WrittenBox
from mmad_tasks.boxes.iou import mask_iou
from mmad_tasks.questions.matching import MATCHER_VERSION
from mmad_tasks.core.protocol import Protocol
from mmad_tasks.questions.question import SUBTASK_OF_TYPE, Question
from mmad_tasks.core.run import (
    BoxRecord,
    Model,
    QuestionRecord,
    Run,
    RunInfo,
    score_question,
)
from mmad_tasks.dataset import pins
from mmad_tasks.dataset.annotations import BoxEntry, Key, read_entries, sha256_of
from mmad_tasks.dataset.json_files import json_lines, line_of_entry, parse_json, validated
from mmad_tasks.dataset.roots import open_root
from mmad_tasks.dataset.settings import read_settings
from mmad_tasks.errors import MMADError, log

_FILE_NAME = re.compile(r"answers_(\d+)_shot_(.+)")
_PREFIX = re.compile(r"\s*Question(?: \d+)?: ")
_OPTION = re.compile(r"\n([A-E])\. ")
# For a file that gives no options: the letters that the official scorer accepts.
_UNKNOWN_OPTIONS = dict.fromkeys("ABCDE", "")
_ONLY_ANSWERS_ARE_LISTS = (
    " A JSON list is read as an official answers file. Other runs have one object a line."
)

Coordinate = Annotated[float, Field(strict=True, allow_inf_nan=False)]


class _Asked(BaseModel, coerce_numbers_to_str=True):
    text: str
    options: dict[str, str] | None = None


class _Answer(BaseModel, coerce_numbers_to_str=True):
    image: Key
    question: _Asked
    question_type: str
    correct_answer: str
    gpt_answer: str | None
    no_answer: str | None = None  # `mmad submit` sets it where a wrong letter stands for none.


class _Prediction(BaseModel):
    image_path: Key
    pred_boxes: list[tuple[Coordinate, Coordinate, Coordinate, Coordinate]]
    coordinate_space: Literal["original"] = "original"
    original_size: Size | None = None
    template_path: Key | None = None
    raw: str | None = None
    generation_hit_token_limit: bool | None = None


def read_answers(text: str, path: Path) -> Run:
    records = _answer_records(text, path)
    if not records:
        raise MMADError(f"{path}, line 1: the list of answers is empty.")
    if invalid := sum(record.letter is None for record in records):
        log.info(
            "%s: %d of %d answers are invalid. They count as wrong.", path, invalid, len(records)
        )
    named = _FILE_NAME.fullmatch(path.stem)
    shots = named[1] if named else "unknown"
    info = RunInfo(
        task="official_answers",
        signature=f"task:official_answers|shots:{shots}|matcher:{MATCHER_VERSION}",
        protocol=Protocol(shots=int(shots)) if named else Protocol(),
        model=Model(name=named[2] if named else path.stem),
    )
    return Run(info, records)


def _answer_records(text: str, path: Path) -> list[QuestionRecord]:
    records: list[QuestionRecord] = []
    asked: Counter[str] = Counter()
    first_places: dict[object, int] = {}
    repeated = image_start = 0
    for index, entry in enumerate(parse_json(text, path)):
        where = f"entry {index + 1}"
        try:
            answer = validated(_Answer, entry, where)
            question = _question(answer, asked[answer.image], where)
            identity = (
                answer.image,
                answer.question_type,
                question.text,
                *question.options.values(),
            )
            first = first_places.setdefault(identity, index)
            if records and records[-1].image != answer.image:
                image_start = index
            # An image may ask a question twice. Runners write an image's answers together, so a
            # repeat in another place comes from joined files.
            if first < image_start:
                raise MMADError(
                    f"{where}: a duplicate of entry {first + 1} ({answer.image}). Remove one."
                )
        except MMADError as error:
            line, hint = line_of_entry(text, index), "" if records else _ONLY_ANSWERS_ARE_LISTS
            raise MMADError(f"{path}, line {line}, {error}{hint}") from None
        repeated += first != index
        asked[answer.image] += 1
        given = None if answer.no_answer else answer.gpt_answer
        records.append(_answered(question, given or ""))
    if repeated:
        log.info("%s: %d questions are duplicates within their image. All count.", path, repeated)
    return records


def _question(answer: _Answer, number: int, where: str) -> Question:
    stem, *listed = _OPTION.split(answer.question.text)
    options = (
        answer.question.options
        or dict(zip(listed[::2], map(str.strip, listed[1::2]), strict=True))
        or _UNKNOWN_OPTIONS
    )
    if answer.question_type not in SUBTASK_OF_TYPE:
        types = ", ".join(SUBTASK_OF_TYPE)
        raise MMADError(f"{where}: question_type {answer.question_type!r} is not one of {types}.")
    if answer.correct_answer not in options:
        letters = ", ".join(options)
        raise MMADError(f"{where}: correct_answer {answer.correct_answer!r} is not in {letters}.")
    return Question(
        image=answer.image,
        number=number,
        question_type=answer.question_type,
        text=(stem[prefix.end() :] if (prefix := _PREFIX.match(stem)) else stem).strip(),
        options=options,
        stored_letters={letter: letter for letter in options},
        answer=answer.correct_answer,
    )


def _answered(question: Question, given: str) -> QuestionRecord:
    """A runner has already picked a letter, so what names no option is not guessed at."""
    record = score_question(question, given)
    if record.rule == "closest":
        return replace(record, letter=None, rule="invalid", correct=False)
    return record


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
            raise MMADError(f"{where}: a duplicate of line {lines[key]} ({key}). Remove one.")
        if row.original_size not in (None, size := (manifest[key].width, manifest[key].height)):
            raise MMADError(f"{where}: original_size is {row.original_size}, but {key} is {size}.")

    given = {row.image_path: row for _, row in rows}
    if missing := len(manifest) - len(given):
        log.info("%s: %d of %d images are missing and score 0.", path, missing, len(manifest))
    # One reference is the runner's default. With none, it writes template_path as null.
    no_reference = all(
        "template_path" in row.model_fields_set and not row.template_path for row in given.values()
    )
    digest = sha256_of(manifest_path)
    info = RunInfo(
        task="official_boxes",
        signature=f"task:official_boxes|data:{digest[:12]}|format:original|missing:{missing}",
        protocol=Protocol(asks="boxes", references="similar", shots=0 if no_reference else 1),
        data_sha256=digest,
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
