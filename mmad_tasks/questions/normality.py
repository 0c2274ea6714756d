"""Which images are normal. Discrimination, recall and precision all depend on it."""

import re
from collections.abc import Iterable
from functools import lru_cache

from more_itertools import map_reduce

from mmad_tasks.core.image_keys import SOURCES, full_category, is_normal, source_of
from mmad_tasks.errors import MMADError
from mmad_tasks.questions.question import DISCRIMINATION, Question

_DEFECTIVE = re.compile(r"\b(?:defect|damage|anomal|abnormal|flaw(?!less)|fault|broken\b|wrong\b)")
_SOUND = re.compile(r"\b(?:normal|good|ok|okay|fine|intact|flawless|undamaged|acceptable)\b")
# "Does it differ from a good part?" does not ask whether it is good, but "Does it match one?" does.
_A_REFERENCE = re.compile(
    rf"\b(?:from|than|versus|vs\.?|against|unlike|compar\w+ (?:with|to))(?: an?| the)?"
    rf" {_SOUND.pattern}|\bthe {_SOUND.pattern} (?:sample|image|picture|reference|template|one)"
)
_ALIKE = re.compile(r"\b(?:same|match\w*|like|identical|similar|resembl\w+|consistent)\b")
_TURNS_THE_SENSE = re.compile(r"\b(?:no|non|not|free|without|pass\w*|absen\w+|lack\w*)\b|n't")


def shows_normal(question: Question) -> bool:
    """Whether a discrimination question is about a normal image.

    A user's folders can have any names, so there the right answer decides where it is plain.
    MMAD's own images go by their folders, as officially, even where an answer disagrees.
    """
    said = None if source_of(question.image) in SOURCES else _answer_says_normal(question)
    return is_normal(question.image) if said is None else said


def check_normality(questions: Iterable[Question]) -> None:
    """Refuse questions whose answers show normal images that would be scored as defective."""
    asked = [question for question in questions if question.subtask == DISCRIMINATION]
    with_normals = {full_category(x.image) for x in asked if shows_normal(x)}
    rest = [x for x in asked if full_category(x.image) not in with_normals]

    # Where the wording cannot be read, defective images should at least share their answer.
    unread = {
        _first_word(x): x
        for x in rest
        if source_of(x.image) not in SOURCES and _answer_says_normal(x) is None
    }
    suspects = list(unread.values())
    if len(suspects) == 1 and not any(_is_answered_otherwise(x, suspects[0]) for x in rest):
        suspects = []
    for folder in map_reduce(rest, lambda x: x.image.rpartition("/")[0]).values():
        if len({x.image for x in folder}) > 1 and all(map(_answer_says_normal, folder)):
            suspects.append(folder[0])
    if suspects:
        examples = " and ".join(f"{x.image} ({x.options[x.answer]!r})" for x in suspects[:2])
        raise MMADError(
            f"Cannot tell which images are normal. By the right answers to Anomaly Detection some "
            f"are, but their category has no folder named good: see {examples}. Put the normal "
            "images in a folder named good, in mmad.json too, and run the task with that."
        )


def _is_answered_otherwise(one: Question, other: Question) -> bool:
    is_alike = set(one.options.values()) == set(other.options.values()) and one.text == other.text
    return is_alike and one.options[one.answer] != other.options[other.answer]


def _answer_says_normal(question: Question) -> bool | None:
    if (word := _first_word(question)) in ("yes", "no"):
        sound = speaks_of_sound(question.text)
        return None if sound is None else sound == (word == "yes")
    return speaks_of_sound(question.options[question.answer])


def _first_word(question: Question) -> str:
    return "".join(re.findall(r"\w+", question.options[question.answer].casefold())[:1])


@lru_cache(1024)
def speaks_of_sound(text: str) -> bool | None:
    """True for "Is it intact?", False for "Is it damaged?", and None for anything less plain."""
    text = text.casefold()
    text = text if _ALIKE.search(text) else _A_REFERENCE.sub("", text)
    sound, defective = (bool(words.search(text)) for words in (_SOUND, _DEFECTIVE))
    return None if sound == defective or _TURNS_THE_SENSE.search(text) else sound
