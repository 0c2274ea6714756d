"""Spot a reply that declines to answer."""

from collections.abc import Mapping

from mmad_tasks.benchmark.matching.text import pattern, sentences

# "I cannot see any defect" is an answer, so seeing counts only when its object is the image.
_REFUSAL = pattern(r"""
    (?:\b(?:can ?not|can't|couldn't|could not|unable to|not able to|won't|will not|decline to
    |(?:impossible|not possible|hard|difficult|no way) to|ability to|capable of)
    (?: be able to| be| \w+ly)? (?:help|assist|answer|comply|provide|determin|tell|say|decide|choose
    |judge|assess|analy[sz]|process|view|access|interpret|inspect|evaluat|do th|fulfil|give|make a
    |(?:see|identify|open|load|read)(?: or \w+)? (?:the |any |an |your |these |this )?(?:\w+ )?
    (?:image|picture|photo|attach))
    |\b(?:don't|do not) (?:know|have (?:enough|access|sufficient)|see (?:an|any|the) (?:\w+ )?image)
    |\b(?:not enough|insufficient) (?:\w+ )?information|\bno image|\bi(?:'m| am) (?:not sure|unsure)
    |\bimages? (?:\w+ ){0,2}(?:not|n't|failed to) (?:been )?(?:load|provid|attach|come)
    |\bplease (?:provide|upload|share|attach)|\bas an ai\b|\bi (?:must decline|refuse)
    |无法(?:回答|判断|确定|查看|提供|识别图|处理|帮)|不能(?:回答|提供|帮))
""")
_REQUEST = pattern(r"\b(?:please|if you|(?:could|can) you|you (?:can|could|may)|recommend|sorry)\b")
_CONTRAST = pattern(r"\b(?:but|however|though)\b|但")
_UNDECIDED = pattern(r"""
    \b(?:maybe|perhaps|possibly|unknown|unsure|uncertain|unclear|not sure|(?:hard|difficult) to
    |(?:cannot|can't|unable to|not possible to) (?:be )?(?:determine|tell|say)d?|not enough)\b
""")


def without_refusals(text: str) -> tuple[str, bool]:
    """The text without its refusals and apologies, and whether it had a refusal."""
    lower = text.lower()
    if not _REFUSAL.search(lower):
        return text, False
    parts = (part for sentence in sentences(lower) for part in _CONTRAST.split(sentence))
    kept = (part for part in parts if not _REFUSAL.search(part) and not _REQUEST.search(part))
    return "\n".join(kept), True


def undecided_option(text: str, options: Mapping[str, str]) -> dict[str, str]:
    """The options such as "Maybe." or "Cannot tell.", if the text is undecided too."""
    if not _UNDECIDED.search(text.lower()):
        return {}
    return {
        letter: option for letter, option in options.items() if _UNDECIDED.match(option.lower())
    }
