"""What the page shows of a multiple-choice run. Shares are in percent."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from more_itertools import map_reduce

from mmad_tasks.questions import metrics
from mmad_tasks.questions.normality import shows_normal
from mmad_tasks.questions.question import DISCRIMINATION, QuestionRecord
from mmad_tasks.runs.run import Run


@dataclass(frozen=True)
class Figures:
    detection: dict[str, list[float]]  # DETECTION_METRICS by source.
    undecided: Counter[bool]  # Replies with no answer on whether there is a defect, by normality.
    letters: list[tuple[str, float, float]]  # How often each is chosen, and is the answer.
    rules: list[tuple[str, int, float]]  # How many replies each read, and their accuracy.
    baselines: dict[str, list[float]]  # The subtasks, then their average.


def figures(run: Run) -> Figures:
    judged = list(run.counted.values())
    detection = [verdict for verdict in judged if verdict[0].subtask == DISCRIMINATION]
    tally = metrics.tally(detection)
    return Figures(
        detection=dict(
            zip(tally.sources, metrics.detection_scores(tally.total).tolist(), strict=True)
        ),
        undecided=Counter(
            shows_normal(r) for r in run.records if not r.letter and r.subtask == DISCRIMINATION
        ),
        letters=_letters(run.records),
        rules=_rules(run.records),
        baselines=_baselines([question for question, _ in judged]),
    )


def replies(run: Run) -> list[list[QuestionRecord]]:
    rotations = map_reduce(run.records, lambda record: (record.image, record.number))
    return [rotations[record.image, record.number] for record, _ in run.counted.values()]


def facets(record: QuestionRecord) -> tuple[str, str, str]:
    return record.subtask, _outcome(record), record.rule


def _outcome(record: QuestionRecord) -> str:
    if record.correct:
        return "Right"
    if record.letter is None:
        return "Request failed" if record.failure else "No answer"
    if record.subtask == DISCRIMINATION:
        return "Called defective" if shows_normal(record) else "Called normal"
    return "Wrong option"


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
