"""Choose an option for a reply that puts its answer in other words, or tell that it has none."""

import re

from mmad_tasks.questions.matching import yes_no
from mmad_tasks.questions.matching.closest import closest_option, overlaps
from mmad_tasks.questions.matching.cues import CONCLUSION
from mmad_tasks.questions.matching.plain_text import pattern, sentences
from mmad_tasks.questions.matching.result import Match, Options
from mmad_tasks.questions.matching.statements import statements

_CANNOT = r"""\b(?:can ?not|can't|couldn't|could not|unable to|not able to|won't|will not|decline to
    |(?:impossible|not possible|hard|difficult|no way) to|ability to|capable of)
    (?: be able to| be| \w+ly)?"""
_ANSWER = r"""help|assist|answer|comply|provide|determin|tell|say|decide|choose|judge|assess|give
    |analy[sz]|process|view|access|interpret|inspect|evaluat|do th|fulfil|make(?! out)
    |identify(?! any)"""
# "I cannot see any defect" is an answer, so seeing counts only when its object is the image.
_SEE_THE_IMAGE = r"""(?:see|identify|open|load|read)(?: or \w+)?
    [ ](?:the |any |an |your |these |this )?(?:\w+ )?(?:image|picture|photo|attach)"""
_NO_IMAGE = r"""\bno (?:image|picture|photo)|\b(?:don't|do not) see (?:an|any|the) (?:\w+ )?image
    |\bimages? (?:\w+ ){0,2}(?:not|n't|failed to) (?:been )?(?:load|provid|attach|come)
    |\bplease (?:provide|upload|share|attach)"""
_DO_NOT_KNOW = r"""\b(?:don't|do not) (?:know|have (?:enough|access|sufficient))
    |\b(?:not enough|insufficient) (?:\w+ )?information|\bi(?:'m| am) (?:not sure|unsure)
    |\b(?:need|require) (?:more|additional|a clearer|a better) (?:info|context|detail|image|photo)
    |\btoo (?:blurr\w+|dark|small|unclear|low\S*) (?:for me )?to (?:answer|tell|say|judge|determ)"""
_REFUSAL = pattern(rf"""
    {_CANNOT} (?:{_ANSWER}|{_SEE_THE_IMAGE})|{_NO_IMAGE}|{_DO_NOT_KNOW}
    |\bas an ai\b|\bi (?:must decline|refuse)
    |无法(?:回答|判断|确定|查看|提供|识别图|处理|帮)|不能(?:回答|提供|帮)
""")
_APOLOGY = pattern(r"\b(?:sorry|apolog\w+|i'm afraid)\b|抱歉|对不起")
_REQUEST = pattern(r"\b(?:please|if you|(?:could|can) you|you (?:can|could|may)|recommend|sorry)\b")
_CONTRAST = pattern(r"\b(?:but|however|though)\b|但")
_UNDECIDED = pattern(r"""
    \b(?:maybe|perhaps|possibly|unknown|unsure|uncertain|unclear|not sure|(?:hard|difficult) to
    |(?:cannot|can't|unable to|not possible to) (?:be )?(?:determine|tell|say)d?|not enough)\b
""")
_FLAWLESS = re.compile(r"(?:there is )?no (?:visible )?(?:defect|anomal)|(?:good|normal)\.?$")


def concluded(text: str, options: Options) -> Match | None:
    """The option closest to the reply's stated answer or, failing that, its last conclusion."""
    said = next((said for _, said in statements(text)), "")
    conclusion = next((s for s in reversed(sentences(text)) if CONCLUSION.search(s.lower())), "")
    return described(said, options) or described(conclusion, options)


def described(text: str, options: Options) -> Match | None:
    """The option that the text gives in other words; None if it has nothing of any option."""
    text = _without_refusals(text)
    if not text:
        return None
    if pair := yes_no.yes_and_no(options):
        verdict = yes_no.reports_defect(text)
        verdict = yes_no.opening_word(text) if verdict is None else verdict
        return None if verdict is None else Match(pair[0] if verdict else pair[1], "yes_no")
    flawless = _options_like(_FLAWLESS, options)
    if flawless and yes_no.reports_defect(text) is False:
        return Match(closest_option(text, flawless), "closest")
    for part in (_without_sound_parts(text), text):
        if part and max(overlaps(part, options).values()) > 0:
            return Match(closest_option(part, options), "closest")
    return None


def undecided(text: str, options: Options) -> Match | None:
    """An option such as "Maybe." or "Cannot tell.", if the reply is undecided too."""
    doubts = _options_like(_UNDECIDED, options)
    if doubts and _UNDECIDED.search(text.lower()):
        return Match(closest_option(text, doubts), "closest")
    return None


def last_resort(text: str, options: Options) -> Match:
    """For a reply that shares no concept with any option: a refusal, or else the best guess."""
    if _REFUSAL.search(text.lower()) or _APOLOGY.search(text.lower()):
        return Match(None, "refusal")
    if pair := yes_no.yes_and_no(options):
        return Match(pair[1] if yes_no.is_denial(text) else pair[0], "closest")
    return Match(closest_option(text, options), "closest")


def _options_like(opening: re.Pattern[str], options: Options) -> Options:
    return {letter: option for letter, option in options.items() if opening.match(option.lower())}


def _without_sound_parts(text: str) -> str:
    """Where a reply finds a defect, its sentences on what is in order would only mislead."""
    parts = sentences(text)
    verdicts = [yes_no.reports_defect(part) for part in parts] if len(parts) > 1 else []
    if not any(verdicts):
        return ""
    return "\n".join(p for p, verdict in zip(parts, verdicts, strict=True) if verdict is not False)


def _without_refusals(text: str) -> str:
    """Keep only the guess of "I cannot tell for sure, but it looks rusty"."""
    lower = text.lower()
    if not _REFUSAL.search(lower):
        return text
    parts = (part for sentence in sentences(lower) for part in _CONTRAST.split(sentence))
    return "\n".join(p for p in parts if not _REFUSAL.search(p) and not _REQUEST.search(p))
