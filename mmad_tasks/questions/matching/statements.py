"""Find explicit statements such as "the answer is B", and the words that take one back."""

import re
from collections.abc import Iterator

from mmad_tasks.questions.matching.cues import CONDITION
from mmad_tasks.questions.matching.plain_text import CONTEXT_CHARS, around, pattern

_STATED_CHARS = 400  # Room for the longest option.

_BE = r"(?:is|would be|should be|must be|will be|has to be|remains|(?:seems|appears) to be)\b"
_WHICH = r" (?:to|for|here|that|which|from|based|in|with|i|then|therefore)\b[^.:\n]{0,100}?"
_COLON = r"""(?:["']? ?[:=\-—]|$)"""  # A heading's answer is on the next line.
_THE_ANSWER_IS = rf"""answer(?:'s letter| letter| choice| option)?
    (?:(?:{_WHICH})?,? {_BE}|(?: to| for) [^.:\n]{{0,80}}:|{_COLON}|(?= \(?[a-z]\)?\.?$))"""
_THE_BEST_OPTION_IS = rf"""(?:correct|right|best|final|my|selected|chosen|most \w+)
    [ ](?:option|choice|letter|selection)(?: letter)?(?:(?: here)? {_BE}|{_COLON})"""
_FIELD = r"""ans[.:]|(?:option|choice|letter|prediction)["']?:"""
_I_CHOOSE = r"""(?:i|we)(?:'ll|'d| will| would)? (?:choose|pick|select|go with|answer)\b
    |my (?:answer|choice) to(?! th[ei]s? q| your)"""
_EUROPEAN = r"(?:respuesta|réponse|antwort|resposta) ?(?:correct[ae] )?(?::|es\b|est\b|ist\b|é)"
_CHINESE = r"(?:答案|正确的?选项)(?:应该|应)?[是为:选]+|[应故我]该?选择?"
_CUE = pattern(
    rf"\b(?:{_THE_ANSWER_IS}|{_THE_BEST_OPTION_IS}|{_FIELD}|{_I_CHOOSE}|{_EUROPEAN})|{_CHINESE}"
)
# Every cue has one of these near its start. Skipping to it makes the search much quicker.
_CUE_WORDS = ("ans", "opt", "cho", "lett", "sele", "pred", "pick", "go w", "resp", "antw")
_FILLER = pattern(r"""
    (?:[\s:=>\-—,"'\[]|\.\.\.|\b(?:most|likely|probably|clearly|definitely|therefore|thus|actually
    |indeed|still|simply|then|the letter|letter|the(?= option))\b){0,20}
""")
_NOT_ASSERTED = pattern(r"""
    \b(?:(?:if|whether|unless|thought|initially|at first|(?:might|may|could) \w+|tempt\w+)\b[^,;:]*
    |(?:wrong|incorrect|rejected|other|alternative|initial|previous|second.best|possible|each|every)
    (?: answer)? )$
""")
_RETRACTION = r"""scratch that|i take (?:that|it) back|my mistake|i was wrong|不对
    |(?:that|this)(?: is|'s) (?:wrong|incorrect|not right)|(?:actually|hmm|oh|wait),? no(?=\W )"""
_FIRM = rf"""{_RETRACTION}|wait|hold on|on second thoughts?|on reflection|correction|i meant|oops
    |or rather|make that|等等
    |(?:let me|i (?:need to|must|should)) (?:reconsider|correct|revise)(?: that| this| myself)?
    |no(?=, (?:it's |it is )?[a-e](?:\.|$))"""
_MILD = r"""actually|sorry|i mean|hmm|then again|looking (?:again|closer|more closely)
    |(?:after|upon|on) (?:re-?(?:exam|check|consid|view)|closer|further|a (?:closer|second))\w*"""
_CLAUSE_START = r"[.!?,;:—\n(-] ?(?:(?:but|no|oh|hmm) )?"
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
    line_end = len(lower)
    seen: set[tuple[int, str]] = set()  # Spares the work when a reply repeats itself.
    while line_end > 0:
        line_start = lower.rfind("\n", 0, line_end) + 1
        for cue in reversed(_cues(lower, line_start, line_end)):
            start = max(cue.start() - CONTEXT_CHARS, 0)
            passage = (cue.start() - start, lower[start : cue.end() + _STATED_CHARS])
            if passage in seen:
                continue
            seen.add(passage)
            filler = _FILLER.match(lower, cue.end())
            if filler and _is_asserted(cue[0], *around(lower, *cue.span()), unconditional):
                start = filler.end()
                yield start, text[start : start + _STATED_CHARS].partition("\n")[0]
        line_end = line_start - 1


def _is_asserted(cue: str, behind: str, ahead: str, unconditional: bool) -> bool:
    """False for "I first thought the answer was" and "were it deeper, the answer would be"."""
    if (unconditional or "would" in cue) and CONDITION.search(behind + ahead):
        return False
    return not _NOT_ASSERTED.search(behind)


def _cues(lower: str, start: int, end: int) -> list[re.Match[str]]:
    line = lower[start:end]
    if line.isascii():
        first = min((line.find(word) for word in _CUE_WORDS if word in line), default=len(line))
        start += max(first - 20, 0)
    return list(_CUE.finditer(lower, start, end))


def after_correction(text: str) -> tuple[str, bool]:
    """What follows the last "wait" or "actually", and whether the reply firmly took words back."""
    found = list(_CORRECTION.finditer(text.lower()))
    if not found:
        return "", False
    return text[found[-1].end() :], any(correction["firm"] for correction in found)
