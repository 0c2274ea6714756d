"""The figures that the page gives for a multiple-choice run, all in percent."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from more_itertools import map_reduce

from mmad_tasks.command.report.entry import Entry
from mmad_tasks.core.image_keys import full_category
from mmad_tasks.questions import metrics
from mmad_tasks.questions.question import QuestionRecord


@dataclass(frozen=True)
class QuestionFigures:
    entry: Entry
    by_source: dict[str, list[float]]  # The subtasks, then their average.
    categories: list[tuple[str, int, float]]  # Name, questions and score; the weakest first.
    detection: dict[str, list[float]]  # DETECTION_METRICS by source.
    letters: list[tuple[str, float, float]]  # How often each is chosen, and is the answer.
    rules: list[tuple[str, int, float]]  # How many replies each read, and their accuracy.
    baselines: dict[str, list[float]]  # The subtasks, then their average.


def analyse(entry: Entry) -> QuestionFigures:
    records = entry.run.records
    judged = metrics.verdicts(records)
    tally = metrics.tally(judged)
    return QuestionFigures(
        entry,
        by_source=metrics.source_table(tally),
        categories=_categories(judged),
        detection=dict(
            zip(tally.sources, metrics.detection_scores(tally.total).tolist(), strict=True)
        ),
        letters=_letters(records),
        rules=_rules(records),
        baselines=_baselines([question for question, _ in judged]),
    )


def _categories(judged: Sequence[metrics.Verdict]) -> list[tuple[str, int, float]]:
    groups = map_reduce(judged, lambda verdict: full_category(verdict[0].image))
    rows = [
        (name, len(group), float(metrics.headline(metrics.tally(group).total)))
        for name, group in groups.items()
    ]
    return sorted(rows, key=lambda row: row[-1])


def _letters(records: Sequence[QuestionRecord]) -> list[tuple[str, float, float]]:
    """Both shares are of the replies that gave an answer, so that they can be compared."""
    answered = [record for record in records if record.letter]
    chosen = Counter(str(record.letter) for record in answered)
    right = Counter(record.answer for record in answered)
    return [
        (letter, 100 * chosen[letter] / len(answered), 100 * right[letter] / len(answered))
        for letter in sorted(chosen | right)
    ]


def _rules(records: Sequence[QuestionRecord]) -> list[tuple[str, int, float]]:
    read = Counter(record.rule for record in records)
    right = Counter(record.rule for record in records if record.correct)
    return [(rule, count, 100 * right[rule] / count) for rule, count in read.most_common()]


def _baselines(asked: Sequence[QuestionRecord]) -> dict[str, list[float]]:
    """Empty if the options are not known: some official runners do not store them."""
    if not all(any(question.options.values()) for question in asked):
        return {}
    return {"Longest option": _expected(asked, _longest), "Chance": _expected(asked, _chance)}


def _expected(
    asked: Sequence[QuestionRecord], credit: Callable[[QuestionRecord], float]
) -> list[float]:
    counts = metrics.tally([(question, credit(question)) for question in asked]).total
    return [*metrics.subtask_scores(counts).tolist(), float(metrics.headline(counts))]


def _chance(question: QuestionRecord) -> float:
    """A guess has to be right in every rotation."""
    return len(question.options) ** -question.rotations


def _longest(question: QuestionRecord) -> float:
    """Options of equal length share the credit."""
    most = max(map(len, question.options.values()))
    longest = [letter for letter, text in question.options.items() if len(text) == most]
    return (question.answer in longest) / len(longest)
