"""Multiple-choice questions, from an annotation's entry to a run's scores."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from mmad_tasks.core.identity import Identity
from mmad_tasks.core.image_keys import is_normal
from mmad_tasks.core.intervals import Tally
from mmad_tasks.core.kind import Kind, Result
from mmad_tasks.core.protocol import Protocol
from mmad_tasks.core.request import Item, Prompt, Response, Size
from mmad_tasks.core.settings import Settings
from mmad_tasks.core.template import Context, check_template
from mmad_tasks.core.terminal import listed, number, text_table
from mmad_tasks.dataset import pins
from mmad_tasks.dataset.images import fitted
from mmad_tasks.questions import metrics
from mmad_tasks.questions.entry import QuestionEntry
from mmad_tasks.questions.matching import MATCHER_VERSION, Match
from mmad_tasks.questions.normality import check_normality, shows_normal
from mmad_tasks.questions.question import (
    DISCRIMINATION,
    OFFICIAL_QUESTIONS,
    SHORT_NAMES,
    SUBTASKS,
    Question,
    QuestionRecord,
    all_rotations,
    shuffled,
)
from mmad_tasks.questions.reading import read_answer
from mmad_tasks.questions.wording import QUESTION_NAMES, question_prompt


def score_question(question: Question, response: Response) -> QuestionRecord:
    match = Match(None, "failed")
    if not response.failure:
        match = read_answer(response.reply, question.text, question.options, response.cut_off)
    verdict: dict[str, Any] = {**vars(match), "correct": match.letter == question.answer}
    return QuestionRecord(**vars(question) | vars(response) | verdict)


class Questions(Kind[Question, QuestionRecord]):
    name = units = "questions"
    annotations, entry_type, item_type = pins.QUESTIONS, QuestionEntry, Question
    settings = ("seed", "max_pixels")
    readers = {"matcher": MATCHER_VERSION}  # noqa: RUF012
    headline, decimals = "accuracy", 2
    lower_is_better = ("overkill", "miss", "no_answer", "closest_match")
    subtasks, official_units = tuple(SUBTASKS), OFFICIAL_QUESTIONS
    has_leaderboard = True

    def check(self, protocol: Protocol) -> None:
        if protocol.subtasks == () or set(protocol.subtasks or ()) - set(SUBTASKS):
            raise ValueError(f"subtask must be one of {', '.join(SUBTASKS)}, or a list of them")
        if protocol.blind and (protocol.shots or protocol.expert):
            raise ValueError("blind shows no images, so it needs shots: 0 and no expert")
        if protocol.history and protocol.circular:
            raise ValueError("history would show a rotation the reply to the one before. Drop one")
        if protocol.cot and protocol.prompt:
            raise ValueError("cot only changes the official wording, which prompt replaces")
        check_template(protocol, QUESTION_NAMES)

    def items(
        self, shown: Item, entry: QuestionEntry, protocol: Protocol, settings: Settings
    ) -> Iterator[Question]:
        for n, stored in enumerate(entry.conversation):
            letters = {letter: letter for letter in stored.options}
            try:
                question = Question(**vars(shown), **vars(stored), number=n, stored_letters=letters)
            except ValueError as error:
                raise ValueError(f"conversation.{n}: {error}") from None
            if question.subtask in (protocol.subtasks or SUBTASKS):
                question = shuffled(question, settings.seed)
                yield from all_rotations(question) if protocol.circular else [question]

    def check_items(self, items: Sequence[Question]) -> None:
        check_normality(items)

    def sent_size(self, original: Size, settings: Settings) -> Size:
        return fitted(original, settings.max_pixels)

    def prompt(self, item: Question, identity: Identity, context: Context) -> Prompt:
        return question_prompt(item, identity, context)

    def columns(self, item: Question) -> dict[str, Any]:
        shown = {"question": item.text, "options": list(item.options.values())}
        return {"subtask": item.subtask, **shown, "answer": item.answer}

    def truth(self, item: Question) -> str:
        return item.answer

    def score(self, item: Question, response: Response, identity: Identity) -> QuestionRecord:
        return score_question(item, response)

    def result(self, records: Sequence[QuestionRecord]) -> Result:
        judged = metrics.verdicts(records)
        tally = metrics.tally(judged)
        scores, table = metrics.question_metrics(records, tally.total), metrics.source_table(tally)
        by_source = {source: _named(table[source]) for source in tally.sources}
        categories = metrics.category_table(judged, tally)
        by_category = {name: _named(row) for name, row in categories.items()}

        headers = ["Source", *(name.replace(" ", "\n") for name in SHORT_NAMES.values()), "Average"]
        others = [name for name in ("pooled_accuracy", "rotation_mean") if name in scores]
        unanswered = Counter(record.rule for record in records if record.letter is None)
        reasons = ", ".join(f"{rule} {count:,}" for rule, count in unanswered.most_common())
        lines = [
            text_table(headers, ([source, *map(number, row)] for source, row in table.items())),
            "",
            listed(scores, metrics.DETECTION_METRICS, 2),
            listed(scores, [*others, "no_answer", "closest_match"], 2),
            f"Replies with no answer, counted as wrong: {unanswered.total():,}"
            + (f" ({reasons})" if reasons else ""),
        ]
        return Result(scores, {"by_source": by_source, "by_category": by_category}, lines)

    def traits(self, records: Sequence[QuestionRecord]) -> Iterator[dict[str, Any]]:
        normal = {x.image: shows_normal(x) for x in records if x.subtask == DISCRIMINATION}
        for x in records:
            yield {"subtask": x.subtask, "normal": normal.get(x.image, is_normal(x.image))}

    def counted(self, records: Sequence[QuestionRecord]) -> dict[str, metrics.Verdict]:
        counted = {}
        for record, credit in sorted(metrics.verdicts(records), key=lambda pair: pair[0].number):
            # Not its number or options: releases and official files renumber, and seeds reorder.
            key = "\n".join([record.image, record.subtask, *record.text.split()])
            while key in counted:  # An image may ask the same again.
                key += "\n"
            counted[key] = record, credit
        return counted

    def tally(self, counted: Sequence[metrics.Verdict]) -> Tally:
        return metrics.tally(counted)

    def tally_scores(self, counts: np.ndarray) -> np.ndarray:
        by_source = metrics.mean(metrics.source_scores(counts), -1)
        parts = [metrics.headline(counts)[..., None], metrics.subtask_scores(counts), by_source]
        return np.concatenate(parts, axis=-1)


def _named(row: list[float]) -> dict[str, float]:
    cells = zip([*SUBTASKS, "accuracy"], row, strict=True)
    return {name: value for name, value in cells if not math.isnan(value)}
