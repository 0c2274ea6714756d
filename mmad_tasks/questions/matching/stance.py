"""Judge from the words around a mention whether the reply is for or against that option."""

import re
from enum import IntEnum

from mmad_tasks.questions.matching import cues
from mmad_tasks.questions.matching.mentions import Mention
from mmad_tasks.questions.matching.plain_text import (
    CONTEXT_CHARS,
    around,
    first_sentence,
    last_sentence,
)


class Stance(IntEnum):
    REJECTED = -1
    NEUTRAL = 0
    SUPPORTED = 1  # "B matches the image"
    CONCLUDED = 2  # "so B"
    DECLARED = 3  # "B is correct"


_BULLET = re.compile(r"(?:[-•+>] ?|\d+[.)] )?")


def stances(text: str, mentions: list[Mention]) -> list[Stance]:
    """The stance towards each mention."""
    lower = text.lower()
    items = {m for m in mentions if starts_line(lower, m)}
    is_list = len({m.letters for m in items}) > 1
    result = []
    for index, mention in enumerate(mentions):
        stance = _stance(mention, *around(lower, mention.start, mention.end))
        if is_list and mention in items and stance == Stance.NEUTRAL:
            later = (m.start for m in mentions[index + 1 : index + 9] if m in items)
            stance = _item_stance(lower[mention.end : next(later, len(lower))][:CONTEXT_CHARS])
        result.append(stance)
    if result and result[-1] == Stance.NEUTRAL and _is_last_word(lower, mentions):
        result[-1] = Stance.CONCLUDED
    return result


def starts_line(text: str, mention: Mention) -> bool:
    """Whether nothing but a bullet precedes the mention on its line."""
    behind = text[max(mention.start - 8, 0) : mention.start].rpartition("\n")[2]
    return _BULLET.fullmatch(behind) is not None


def _stance(mention: Mention, behind: str, ahead: str) -> Stance:
    if cues.REJECTED_BEHIND.search(behind) or cues.REJECTED_AHEAD.match(ahead):
        # "All except A are wrong" rejects the others.
        return Stance.CONCLUDED if cues.EXCEPTED_BEHIND.search(behind) else Stance.REJECTED
    if not mention.by_letter and (
        cues.CLEARED_AHEAD.match(ahead) or cues.ABOUT_REFERENCE_BEHIND.search(behind)
    ):
        return Stance.REJECTED
    if cues.DECLARED_AHEAD.match(ahead):
        return Stance.DECLARED
    if cues.CONCEDED_BEHIND.match(behind):
        return Stance.REJECTED
    if (
        cues.CONCLUDED_BEHIND.search(behind)
        or cues.CONCLUDED_AHEAD.match(ahead)
        or cues.CONCLUSION.search(behind)
    ):
        return Stance.CONCLUDED
    if cues.SUPPORTED_BEHIND.search(behind) or cues.SUPPORTED_AHEAD.match(ahead):
        return Stance.SUPPORTED
    return Stance.NEUTRAL


def _item_stance(rest: str) -> Stance:
    remark = rest.partition("\n")[0].strip(" .)")
    if not remark and rest.count("\n") > 1:  # The remark has its own line, before the next item.
        remark = rest.split("\n")[1]
    remark = first_sentence(remark)
    if cues.REMARK_AGAINST.search(remark):
        return Stance.REJECTED
    return Stance.SUPPORTED if cues.REMARK_IN_FAVOUR.search(remark) else Stance.NEUTRAL


def _is_last_word(lower: str, mentions: list[Mention]) -> bool:
    """Whether the reply ends with a mention on its own, other than as the end of a list."""
    *earlier, last = mentions
    if lower[last.end :].strip(".)!"):
        return False
    if behind := last_sentence(lower[: last.start]):
        return behind.endswith((", ", ": ", "- ", "— "))
    if not earlier or any(set(last.letters) <= set(m.letters) for m in earlier):
        return True
    are_items = starts_line(lower, last) and starts_line(lower, earlier[-1])
    return last.start - earlier[-1].end > 2 and not are_items
