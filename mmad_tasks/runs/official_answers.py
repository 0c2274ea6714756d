"""The answers file that the authors' runners write."""

import re
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, model_validator

from mmad_tasks.core.identity import Model
from mmad_tasks.core.protocol import Protocol
from mmad_tasks.core.reply_text import is_failure
from mmad_tasks.core.request import Response
from mmad_tasks.dataset.annotations import Key
from mmad_tasks.dataset.json_files import line_of_entry, naming, parse_json, validated
from mmad_tasks.errors import MMADError, log
from mmad_tasks.questions.entry import QuestionType
from mmad_tasks.questions.kind import Questions, score_question
from mmad_tasks.questions.question import Question, QuestionRecord
from mmad_tasks.runs.run import Run, RunInfo

FILES = "answers_*_shot_*.json"
_FILE_NAME = re.compile(r"answers_(\d+)_shot_(.+)")
_PREFIX = re.compile(r"\s*Question(?: \d+)?: ")
_OPTION = re.compile(r"\n([A-E])\. ")
# For a file that gives no options: the letters that the official scorer accepts.
_UNKNOWN_OPTIONS = dict.fromkeys("ABCDE", "")
_ONLY_ANSWERS_ARE_LISTS = (
    " A JSON list is read as an official answers file. Other runs have one object a line."
)


Letter = Annotated[str, AfterValidator(lambda letter: letter.strip().upper())]


class _Asked(BaseModel, coerce_numbers_to_str=True):
    text: str
    options: dict[Letter, str] | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, value: Any) -> Any:
        return {"text": value or ""} if isinstance(value, str | None) else value


class _Answer(BaseModel, coerce_numbers_to_str=True):
    """The official scorer never reads `question`, so other runners write it as they like."""

    image: Key
    question: _Asked = _Asked(text="")
    question_type: QuestionType
    correct_answer: Letter
    gpt_answer: str | None
    no_answer: str | None = None  # `mmad submit` sets it where a wrong letter stands for none.


def read_answers(text: str, path: Path) -> Run:
    records = _answer_records(text, path)
    if not records:
        raise MMADError(f"{path}, line 1: the list of answers is empty.")
    if invalid := sum(record.letter is None for record in records):
        log.info(
            "%s: %d of %d answers are invalid. They count as wrong.", path, invalid, len(records)
        )
    return Run(info_of(path), records)


def info_of(path: Path) -> RunInfo:
    """All that is known of the run is in its file's name."""
    named = _FILE_NAME.fullmatch(path.stem)
    return RunInfo(
        task="official_answers",
        origin="official",
        protocol=Protocol(shots=int(named[1])) if named else Protocol(),
        shots_known=bool(named),
        readers=Questions.readers,
        model=Model(name=named[2] if named else path.stem),
    )


def _answer_records(text: str, path: Path) -> list[QuestionRecord]:
    records: list[QuestionRecord] = []
    asked: Counter[str] = Counter()
    first_places: dict[object, int] = {}
    repeated = image_start = 0
    for index, entry in enumerate(parse_json(text, path)):
        where = f"entry {index + 1}"
        try:
            answer = validated(_Answer, entry, where)
            with naming(where):
                question = _question(answer, asked[answer.image])
            identity = (
                answer.image,
                answer.question_type,
                question.text,
                *sorted(question.options.values()),  # Some runners shuffle anew in every pass.
            )
            first = first_places.setdefault(identity, index)
            if records and records[-1].image != answer.image:
                image_start = index
            # An image may ask a question twice. Runners write an image's answers together, so a
            # repeat in another place comes from joined files.
            if first < image_start:
                raise MMADError(
                    f"{where}: a duplicate of entry {first + 1} ({answer.image}), as when a "
                    "second pass is appended to the first. Keep only one pass."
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


def _question(answer: _Answer, number: int) -> Question:
    stem, *listed = _OPTION.split(answer.question.text)
    options = (
        answer.question.options
        or dict(zip(listed[::2], map(str.strip, listed[1::2]), strict=True))
        or _UNKNOWN_OPTIONS
    )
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
    response = Response(reply=given, failure="failed" if is_failure(given) else None)
    record = score_question(question, response)
    if record.rule in ("closest", "no_evidence", "not_offered"):
        return replace(record, letter=None, rule="invalid", correct=False)
    return record
