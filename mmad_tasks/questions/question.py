"""A multiple-choice question, and the order in which its options are shown."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from mmad_tasks.core.image_keys import stable_rank
from mmad_tasks.core.kind import Record
from mmad_tasks.core.request import Item

OFFICIAL_QUESTIONS = 39_670
DISCRIMINATION = "anomaly_discrimination"

# The seven subtasks, each with the name of its column in the official tables.
SUBTASKS = {
    DISCRIMINATION: "Anomaly Detection",
    "defect_classification": "Defect Classification",
    "defect_localization": "Defect Localization",
    "defect_description": "Defect Description",
    "defect_analysis": "Defect Analysis",
    "object_classification": "Object Classification",
    "object_analysis": "Object Analysis",
}
SUBTASK_OF_TYPE = {question_type: subtask for subtask, question_type in SUBTASKS.items()} | {
    "Object Structure": "object_analysis",
    "Object Details": "object_analysis",
}

SHORT_NAMES = {
    "anomaly_discrimination": "Anomaly disc.",
    "defect_classification": "Defect cls.",
    "defect_localization": "Defect loc.",
    "defect_description": "Defect desc.",
    "defect_analysis": "Defect analysis",
    "object_classification": "Object cls.",
    "object_analysis": "Object analysis",
}

_REFERS_TO_OTHERS = re.compile(
    r"""(?i:\b(?:all|none|any|both|either|neither)\ (?:of\ )?(?:the\ )?
            (?:above|below|these|them|those|options|choices|answers|mentioned|listed)\b)
      | (?i:^(?:both|neither|either)\W*$)
      | \b[A-E]\)?(?:,\ ?|\ ?[&+]\ ?|\ (?:and|or|nor)\ )\(?[A-E]\b(?!-)
      | \b(?i:options?|choices?|same\ as)\ [A-E]\b""",
    re.VERBOSE,
)


@dataclass(frozen=True, kw_only=True)
class Question(Item):
    """One question as it is shown. Letters are shown letters unless they say `stored`."""

    number: int  # Its place among the image's questions in the annotation file, from 0.
    question_type: str
    text: str
    options: dict[str, str]
    stored_letters: dict[str, str]  # The letter that each option has in the annotation file.
    answer: str
    rotation: int = 0
    rotations: int = 1  # In how many orders the task asks it.

    def __post_init__(self) -> None:
        """Every reader of a file relies on this."""
        if self.question_type not in SUBTASK_OF_TYPE:
            types = ", ".join(SUBTASK_OF_TYPE)
            raise ValueError(f"the question type {self.question_type!r} is not one of {types}")
        if self.answer not in self.options:
            raise ValueError(
                f"the right answer {self.answer!r} is not one of {', '.join(self.options)}"
            )
        if self.stored_letters.keys() != self.options.keys():
            raise ValueError("stored_letters must use the letters of options")

    @property
    def place(self) -> object:
        return self.image, self.number, self.rotation

    @property
    def subtask(self) -> str:
        return SUBTASK_OF_TYPE[self.question_type]


@dataclass(frozen=True, kw_only=True)
class QuestionRecord(Question, Record):
    letter: str | None
    rule: str
    correct: bool

    @property
    def reading(self) -> str | None:
        return self.letter

    @property
    def credit(self) -> float:
        return self.correct


def keeps_order(question: Question) -> bool:
    """Whether an option such as "All of the above" would change its meaning in another place."""
    texts = [text.lower().rstrip(". ") for text in question.options.values()]
    return any(map(_REFERS_TO_OTHERS.search, question.options.values())) or any(
        # "Both lighter color and bubble" names two other options by their text.
        text.startswith(("both ", "neither ")) and sum(other in text for other in texts) > 2
        for text in texts
    )


def shuffled(question: Question, seed: int | str) -> Question:
    """The options in an order that only the seed, the image and the question's text decide."""
    if seed == "stored" or keeps_order(question):
        return question
    identity = f"{seed}|{question.image}|{question.text}|"
    return _reordered(question, sorted(question.options, key=lambda x: stable_rank(identity + x)))


def all_rotations(question: Question) -> list[Question]:
    """The question with each option first in turn, starting with the order that it has."""
    if keeps_order(question):
        return [question]
    letters = list(question.options)
    return [
        replace(_reordered(question, letters[n:] + letters[:n]), rotation=n, rotations=len(letters))
        for n in range(len(letters))
    ]


def _reordered(question: Question, order: Sequence[str]) -> Question:
    new_letter = dict(zip(order, question.options, strict=True))
    return replace(
        question,
        options={new_letter[old]: question.options[old] for old in order},
        stored_letters={new_letter[old]: question.stored_letters[old] for old in order},
        answer=new_letter[question.answer],
    )
