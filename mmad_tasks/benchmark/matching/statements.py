"""Find explicit statements such as "the answer is B", and the words that take one back."""

import re
from collections.abc import Iterator

from mmad_tasks.benchmark.matching.text import last_sentence, pattern

_STATED_CHARS = 400  # Room for the longest option.

_BE = r"(?:is|would be|should be|must be|will be|has to be|remains|(?:seems|appears) to be)\b"
_CUE = pattern(rf"""
    \b(?:answer(?:'s letter| letter| choice| option)?
    (?:(?: (?:to|for|here|that|which|from|based|in|with|i|then|therefore)\b[^.:\n]{{0,100}}?)?,? {_BE}
    |(?: to| for) [^.:\n]{{0,80}}:|["']? ?[:=\-—]|$|(?= \(?[a-z]\)?\.?$))
    |ans[.:]
    |(?:correct|right|best|final|my|selected|chosen|most \w+) (?:option|choice|letter|selection)
    (?: letter)?(?:(?: here)? {_BE}|["']? ?[:=\-—]|$)
    |(?:option|choice|letter|prediction)["']?:
    |(?:i|we)(?:'ll|'d| will| would)? (?:choose|pick|select|go with|answer)\b)
    |(?:答案|正确的?选项)(?:应该|应)?[是为:选]+|[应故我]该?选择?|\b(?:respuesta|réponse|antwort|resposta)
    [ ]?(?:correcta |correcte )?(?::|es\b|est\b|ist\b|é)
""")
_FILLER = pattern(r"""
    (?:[\s:=>\-—,"'\[]|\.\.\.|\b(?:most|likely|probably|clearly|definitely|therefore|thus|actually
    |indeed|still|simply|then|the letter|letter|the(?= option))\b){0,20}
""")
_NOT_ASSERTED = pattern(r"""
    \b(?:(?:if|whether|unless|thought|initially|at first|(?:might|may|could) \w+|tempt\w+)\b[^,;:]*
    |(?:wrong|incorrect|rejected|other|alternative|initial|previous|second.best|possible) )$
""")
_CORRECTION = pattern(r"""
    (?:(?<=[.!?,;:—\n-])|(?<=[.!?,;:—-] )|(?<=but )|(?<=no )|(?<=oh ))
    (?:wait|actually|hold on|on (?:second|closer|reflection|a second)[\w ]{0,12}?(?=,| i)|correction
    |i meant?|scratch that|sorry|oops|my mistake|(?:that|this)(?: is|'s) (?:wrong|incorrect|not right)
    |looking (?:again|closer|more closely)|let me (?:reconsider|correct)|不对|等等)
    (?![a-z])[,.:!]? ?
""")
# A model that does not stop goes on to invent the next question, and answers that too.
_NEXT_QUESTION = re.compile(r"\n(?:(?:Question ?\d*|User|Human|USER):|user\n|2\. Answer:)")


def statements(text: str) -> Iterator[tuple[int, str]]:
    """Where each stated answer starts, and the rest of its line; the last comes first."""
    lower = text.lower()
    line_end = len(lower)
    while line_end > 0:
        line_start = lower.rfind("\n", 0, line_end) + 1
        for cue in reversed(list(_CUE.finditer(lower, line_start, line_end))):
            behind = last_sentence(lower[max(cue.start() - 60, line_start) : cue.start()])
            filler = _FILLER.match(lower, cue.end())
            if filler and not _NOT_ASSERTED.search(behind):
                start = filler.end()
                yield start, text[start : start + _STATED_CHARS].partition("\n")[0]
        line_end = line_start - 1


def after_correction(text: str) -> str:
    """What follows the last "wait" or "actually"; empty if there is none."""
    ends = [found.end() for found in _CORRECTION.finditer(text.lower())]
    return text[ends[-1] :] if ends else ""


def before_next_question(text: str) -> str:
    found = _NEXT_QUESTION.search(text)
    return text[: found.start()] if found else text
