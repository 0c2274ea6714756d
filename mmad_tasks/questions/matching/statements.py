"""Find explicit statements such as "the answer is B", and the words that take one back."""

import re
from collections.abc import Iterator

from mmad_tasks.questions.matching.cues import CONDITION
from mmad_tasks.questions.matching.plain_text import CONTEXT_CHARS, around, pattern

_STATED_CHARS = 400  # Room for the longest option.

_BE = r"(?:is|would be|should be|must be|will be|has to be|remains|(?:seems|appears) to be)\b"
_WHICH = r" (?:to|for|here|that|from|based|in|therefore)\b[^.:\n]{0,100}?"
_COLON = r"""(?:["']? ?[:=\-—]|$)"""  # A heading's answer is on the next line.
_THE_ANSWER_IS = rf"""answer(?: letter| choice| option)?
    (?:(?:{_WHICH})?,? {_BE}|(?: to| for) [^.:\n]{{0,80}}:|{_COLON}|(?= \(?[a-z]\)?\.?$))"""
_THE_BEST_OPTION_IS = rf"""(?:correct|right|best|final|my|selected|chosen|most \w+)
    [ ](?:option|choice|letter)(?: letter)?(?:(?: here)? {_BE}|{_COLON})"""
_FIELD = r"""ans[.:]|(?:option|choice|letter|prediction)["']?:"""
_I_CHOOSE = r"i(?:'ll|'d| will| would)? (?:choose|pick|select|go with|answer)\b|my answer to(?! th)"
_CHINESE = r"(?:答案|正确的?选项)(?:应该?)?[是为:选]+|[应故我]该?选择?"
_ENGLISH = f"{_THE_ANSWER_IS}|{_THE_BEST_OPTION_IS}|{_FIELD}|{_I_CHOOSE}"
_CUE = pattern(rf"(?m)\b(?:{_ENGLISH})|{_CHINESE}")
# Every cue has one of these near its start. Skipping to it makes the search much quicker.
_CUE_WORDS = ("ans", "opt", "cho", "lett", "sele", "pred", "pick", "go w", "答", "选")
_FILLER = pattern(r"""
    (?:[\s:=>\-—,"'\[]|\b(?:most|likely|probably|clearly|actually|therefore|definitely|still|indeed
    |(?:the )?letter|the(?= option))\b){0,20}
""")
_NOT_ASSERTED = pattern(r"""
    \b(?:(?:if|whether|thought|initially|at first|(?:might|may|could) \w+|tempt\w+)\b[^,;:]*
    |(?:wrong|incorrect|other|initial|previous|possible|each)(?: answer)? )$
""")
_RETRACTION = r"""scratch that|i take that back|my mistake|i was wrong|不对
    |that(?: is|'s) (?:wrong|incorrect|not right)|(?:actually|hmm|wait),? no(?=\W )"""
_FIRM = rf"""{_RETRACTION}|wait|hold on|on second thoughts?|on reflection|correction|i meant|oops
    |make that|or rather|(?:let me|i need to) (?:reconsider|correct|revise)(?: that)?
    |no(?=, (?:it's |it is )?[a-e]\b\.)"""
_MILD = r"""actually|sorry|i mean|hmm|then again|looking (?:again|closer)
    |(?:after|upon|on) (?:re-?[ecv]\w+|closer|further|a (?:closer|second))"""
_CLAUSE_START = r"[.!?,;:—\n(-] ?(?:but |no |oh )?"
_CORRECTION = pattern(rf"{_CLAUSE_START}(?:(?P<firm>{_FIRM})|{_MILD})(?![a-z])[,.:!]? ?")
# The text calls its earlier words wrong. A mere "wait" may only lead to a check.
TAKEN_BACK = pattern(f"{_CLAUSE_START}(?:{_RETRACTION})")
# A model that does not stop goes on to invent the next question, and answers that too.
NEXT_QUESTION = re.compile(r"\n(?:(?:Question ?\d*|User|Human|USER):|user\n|2\. Answer:)")


def statements(text: str, *, unconditional: bool = False) -> Iterator[tuple[int, str]]:
    """Where each stated answer starts, and the rest of its line; the last comes first.

    `unconditional` leaves out "If it is deep, the answer is C", which may be one case of several.
    """
    lower = text.lower()
    first = min((lower.find(word) for word in _CUE_WORDS if word in lower), default=len(lower))
    seen: set[tuple[int, str]] = set()  # Spares the work when a reply repeats itself.
    for cue in reversed(list(_CUE.finditer(lower, max(first - 20, 0)))):
        start = max(cue.start() - CONTEXT_CHARS, 0)
        passage = (cue.start() - start, lower[start : cue.end() + _STATED_CHARS])
        if passage in seen:
            continue
        seen.add(passage)
        filler = _FILLER.match(lower, cue.end())
        if filler and _is_asserted(cue[0], *around(lower, *cue.span()), unconditional):
            start = filler.end()
            yield start, text[start : start + _STATED_CHARS].partition("\n")[0]


def _is_asserted(cue: str, behind: str, ahead: str, unconditional: bool) -> bool:
    """False for "I first thought the answer was" and "were it deeper, the answer would be"."""
    if (unconditional or "would" in cue) and CONDITION.search(behind + ahead):
        return False
    return not _NOT_ASSERTED.search(behind)


def after_correction(text: str) -> tuple[str, bool]:
    """What follows the last "wait" or "actually", and whether the reply firmly took words back."""
    found = list(_CORRECTION.finditer(text.lower()))
    if not found:
        return "", False
    return text[found[-1].end() :], any(correction["firm"] for correction in found)
