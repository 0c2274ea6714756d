"""Judge from the words around a mention whether the reply is for or against that option."""

import re
from enum import IntEnum

from mmad_tasks.benchmark.matching.mentions import Mention
from mmad_tasks.benchmark.matching.text import (
    CONTEXT_CHARS,
    around,
    first_sentence,
    last_sentence,
    pattern,
)


class Stance(IntEnum):
    REJECTED = -1
    NEUTRAL = 0
    SUPPORTED = 1  # "B matches the image"
    CONCLUDED = 2  # "so B"
    DECLARED = 3  # "B is correct"


CONCLUSION = pattern(r"""
    \b(?:therefore|thus|hence|so(?! far| that)|overall|in (?:conclusion|summary|short)|conclu\w+
    |all things considered|to sum|verdict|ultimately|consequently|on balance|all in all
    |taken together|result:)
    |因此|所以|综上|故
""")

# These read the sentence up to the mention.
_REJECTED_BEHIND = pattern(r"""
    (?:(?:\b(?:not(?! only| sure| certain)|no(?! doubt)|never|neither|nor|without|cannot|nothing)
    |n't)(?: (?!but\b|so\b|and\b|except\b|than\b|because\b|just\b|only\b)[\w'-]+){0,5}
    |\b(?:rul\w+ out|eliminat\w+|exclud\w+|reject\w*|discard\w*|dismiss\w*|unlike|rather than
    |instead of|as opposed to|(?:better|more \w+) than|free (?:of|from)|absence of
    |(?:left|right) of|(?:away|far) from|opposite|wrong to \w+|argue for
    |(?:mistaken|confused) \w+|tempt\w+(?: to \w+)?|(?:incorrect|wrong)(?: \w+)?:)
    (?: (?:options?|both|any))?
    |\b(?:going to (?:say|pick|choose|answer)|thought|(?:first|was) lean\w+
    |(?:initially|at first|first glance),?
    |(?:first|initial) (?:guess|instinct|impression)|(?:might|may) (?:think|say|pick)|whether|if
    |should (?:be|have|show) (?=\d|t\w+ |f\w+ )|expected)
    (?: (?!but\b|so\b|then\b)[\w']+){0,5}
    |不是|不选|排除|并非|而非) ?["']?$
""")
_ABOUT_REFERENCE = pattern(r"""
    (?:^|, )(?:in )?(?:the|a) (?:reference|template|normal|first image)
    (?:(?!query|but|while|whereas|second|this)[^,;])*$
""")
_CONCLUDED_BEHIND = pattern(r"""
    (?:\b(?:leav\w+(?: us with| only)?|left with|go(?:ing)? with|go for|lean\w*(?: towards?| to)?
    |choos\w+|pick\w*|select\w*|prefer|opt for|settle on|stick\w* with|say|guess|vote for|make that
    |points? to|correspond\w+ to|must be|has to be|should be|(?:change|switch)\w*(?: \w+){0,2} to
    |(?:best|closest|better|most \w+|only|correct|right|main|primary|remaining)[\w' ]{0,50}(?:is|be
    |:)
    |best (?:\w+ as|\w+ by|matches|fits)|most (?:likely|probably|consistent with)
    |total(?: of| is|:)?|making|makes|giving|gives)|[=→]|->|[应故]该?[选是为]|选择?)
    [ ]?["']?$
""")
_SUPPORTED_BEHIND = pattern(r"""
    (?:\b(?:is|it's|are|(?:to|would) be|less \w+ than|but|matches|matching|fits|consistent with
    |indicat\w+|suggest\w*|like
    |likely|probably|clearly|definitely|actually|instead|think|believe|count|shows?|see|has)|[是为])
    (?: (?:located|clearly|only|just|in|at|on|near)){0,2}:? ?["']?$
""")

# These read the sentence from the mention on.
_LINK = r"""^[)"'.,]? ?(?:[-—:(→] ?)?(?:(?:which|this|that|it|however|though),? )?"""
_BE = r"""(?:(?:is|are|was|were|seems?|looks?|appears?|remains?|would be|must be)(?: to be)? )?
    (?:(?:also|all|both|still|therefore|thus|indeed|the|a|my|\w+ly) ){0,3}"""
_REJECTED_AHEAD = pattern(rf"""
    ^[)"']?\?|^ ?[-—:] ?no(?:[.,;]|$)|^-(?:free|like)\b|{_LINK}(?:{_BE}(?:incorrect|wrong|false
    |unlikely|less\b|impossible
    |implausible|irrelevant|inconsistent|absent|out\b|ruled out|excluded|eliminated|unsupported
    |poor|weak(?:er)?\b|a stretch|unrelated|\w+ at first|tempting|too \w+|(?:can
    |should) be (?:ruled|excl|elim|disc|rej|dism))
    |(?:(?:also|both|all|clearly) )?(?:(?:is|are|was|does|do|can|would|seems?)(?: \w+ly| also)? ?
    (?:not|n't)\b|can't|won't|fails?\b|contradicts?|makes no|would (?!be (?:the|my|correct)))
    |[✗✘❌×]|不|错误)
""")
_QUOTE_REJECTED_AHEAD = pattern(r"""
    ^(?: \w+){0,2}(?::| (?:is|are|looks?|appears?|seems?)(?: to be)?) (?:fine|normal|intact|clean
    |undamaged|unaffected|ok)\b|^(?: \w+){0,2} (?:shows?|has|have) no\b
    |^(?: \w+)? in the (?:reference|template|normal)
""")
_DECLARED_AHEAD = pattern(rf"""
    {_LINK}(?:{_BE}(?:correct|right(?! \w)|(?:right|final|best) (?:answer|choice|option|one)
    |answer|choice)\b(?! (?:if|only|when)\b)|[✓✔✅]|是?正确)
""")
_CONCLUDED_AHEAD = pattern(rf"""
    {_LINK}(?:{_BE}(?:best|closest|better|most \w+|more (?:likely|accurate|plausible|precise)|only
    |one that|stands|wins|it is\W*$|remains\W*$)|(?:\w+ ){{1,4}}(?:best|better)\b
    |makes (?:the most|more) sense|(?:\w+ )?(?:in total|in all|total|altogether)\b|最|更)
""")
_SUPPORTED_AHEAD = pattern(rf"""
    {_LINK}(?:{_BE}(?:match(?:es)?|fits?|describes|consistent|true|accurate|visible|present|likely
    |yes|makes sense|plausible|supported|evident|good|because|since)\b|符合)
""")

# These read the remark after an item of a list, as in "B. Crack: none is visible."
_BULLET = re.compile(r"(?:[-•+>] ?|\d+[.)] )?")
_OPENS_WITH_YES = re.compile(r"\W*(?:yes|correct|true)\b")
_AGAINST = pattern(r"""
    \b(?:no|not|none|nothing|never|cannot|incorrect|wrong|false|unlikely|absent|would|ruled out
    |less|irrelevant|inconsistent|fine|intact|normal|clean|straight|undamaged|but
    |smooth|uniform|all (?:\w+ ){0,3}(?:present|there|in place))\b|n't|[✗✘❌不]
""")
_IN_FAVOUR = pattern(r"""
    \b(?:yes|correct|true|match\w*|fits?|consistent|visible|present|clear(?:ly)?|exactly|likely
    |best|accurate\w*|there is|there are)\b|[✓✔✅]
""")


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
    if _REJECTED_BEHIND.search(behind) or _REJECTED_AHEAD.match(ahead):
        return Stance.REJECTED
    if not mention.by_letter and (
        _QUOTE_REJECTED_AHEAD.match(ahead) or _ABOUT_REFERENCE.search(behind)
    ):
        return Stance.REJECTED
    if _DECLARED_AHEAD.match(ahead):
        return Stance.DECLARED
    if (
        _CONCLUDED_BEHIND.search(behind)
        or _CONCLUDED_AHEAD.match(ahead)
        or CONCLUSION.search(behind)
    ):
        return Stance.CONCLUDED
    if _SUPPORTED_BEHIND.search(behind) or _SUPPORTED_AHEAD.match(ahead):
        return Stance.SUPPORTED
    return Stance.NEUTRAL


def _item_stance(rest: str) -> Stance:
    remark = rest.partition("\n")[0].strip(" .)")
    if not remark and rest.count("\n") > 1:  # The remark has its own line, before the next item.
        remark = rest.split("\n")[1]
    remark = first_sentence(remark)
    if _AGAINST.search(remark) and not _OPENS_WITH_YES.match(remark):
        return Stance.REJECTED
    return Stance.SUPPORTED if _IN_FAVOUR.search(remark) else Stance.NEUTRAL


def _is_last_word(lower: str, mentions: list[Mention]) -> bool:
    """Whether the reply ends with a mention on its own, other than as the end of a list."""
    *earlier, last = mentions
    if lower[last.end :].strip(".)!"):
        return False
    if behind := last_sentence(lower[: last.start]):
        return behind.endswith((", ", ": ", "- ", "— "))
    if not earlier or any(m.letters == last.letters for m in earlier):
        return True
    are_items = starts_line(lower, last) and starts_line(lower, earlier[-1])
    return last.start - earlier[-1].end > 2 and not are_items
