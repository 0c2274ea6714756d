"""Compare a reply with the options by the concepts that they share."""

import re
from collections import Counter

from mmad_tasks.questions.matching.result import Options
from mmad_tasks.questions.matching.words import LISTED_CONCEPTS, concepts

_CONTRADICTION = -0.25  # A concept that one side affirms and the other denies.
_SHORTFALLS = concepts("missing poor reduced loss fail")[0]  # These imply a negation.
_UNLISTED = 0.9  # A word with no synonyms is more often the product's name than its defect.
_ALL_OPTIONS = re.compile(r"all (?:of )?(?:the )?(?:above|these|them)", re.IGNORECASE)
_CAPITAL = re.compile(r"\b[A-Z]\b")


def overlaps(text: str, options: Options) -> dict[str, float]:
    """How much of each option the text says. A concept counts less the more options have it."""
    affirmed, denied = concepts(text)
    said = {letter: concepts(option) for letter, option in options.items()}
    owners = Counter(concept for yes, no in said.values() for concept in yes | no)

    def weight(shared: frozenset[str]) -> float:
        parts = ((1 if c in LISTED_CONCEPTS else _UNLISTED) / owners[c] for c in shared)
        return sum(sorted(parts))  # Sorted: same rounding.

    scores = {}
    for letter, (yes, no) in said.items():
        agreed = (yes & affirmed) | (no & denied)
        if yes & _SHORTFALLS:
            agreed |= yes & (denied - _SHORTFALLS)  # "There is no label" says "Missing label".
        if yes == {"0"} and denied:  # "There are no pins."
            agreed = yes
        contradicted = ((yes & denied) | (no & affirmed)) - agreed
        # The share of the option that was said lets "top" prefer "Top" to "Top left".
        share = weight(agreed) / (weight(yes | no) or 1)
        scores[letter] = weight(agreed) * (1 + share) + weight(contradicted) * _CONTRADICTION
    return scores


def closest_option(text: str, options: Options) -> str:
    """The option with the most overlap; among equals, the one spelt most like the text."""
    scores = overlaps(text, options)
    if combined := combined_option({k for k, score in scores.items() if score >= 1}, options):
        return combined
    best = max(scores.values())
    tied = [letter for letter in options if scores[letter] == best]
    if len(tied) == 1:
        return tied[0]
    written = _trigrams(text)

    def likeness(letter: str) -> tuple[float, str]:
        wanted = _trigrams(options[letter])
        # The text breaks the last tie, so that the order of the options never matters.
        return len(wanted & written) / (len(wanted) or 1), options[letter]

    return max(tied, key=likeness)


def combined_option(letters: set[str], options: Options) -> str | None:
    """The option that stands for just these others, as "Both A and B" does."""
    if len(letters) < 2:
        return None
    for letter, option in options.items():
        is_all = _ALL_OPTIONS.match(option) and letters == set(options) - {letter}
        is_both = option.lower().startswith("both") and letters == set(_CAPITAL.findall(option))
        if is_all or is_both:
            return letter
    return None


def _trigrams(text: str) -> set[str]:
    padded = f" {text.lower()} "
    return {padded[start : start + 3] for start in range(len(padded) - 2)}


def fullest_option(letter: str, sentence: str, options: Options) -> str:
    """The option itself, or a fuller one that the sentence also says.

    "At the top, on the left" quotes "Top" but means "Top left".
    """
    quoted = concepts(options[letter])[0]
    fuller = {
        other: option
        for other, option in options.items()
        if quoted and quoted < concepts(option)[0] <= concepts(sentence)[0]
    }
    return closest_option(sentence, fuller) if fuller else letter
