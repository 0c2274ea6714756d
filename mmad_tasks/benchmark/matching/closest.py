"""Compare a reply with the options by the concepts that they share."""

from collections import Counter
from difflib import SequenceMatcher

from mmad_tasks.benchmark.matching.result import Options
from mmad_tasks.benchmark.matching.words import concepts

_CONTRADICTION = -0.25  # A concept that one side affirms and the other denies.
_SHORTFALLS = concepts("missing poor reduced loss fail")[0]  # These imply a negation.
_SPELLING_CHARS = 200  # difflib takes quadratic time.


def overlaps(text: str, options: Options) -> dict[str, float]:
    """How much of each option the text says. A concept counts less the more options have it."""
    affirmed, denied = concepts(text)
    said = {letter: concepts(option) for letter, option in options.items()}
    owners = Counter(concept for yes, no in said.values() for concept in yes | no)

    def weight(shared: set[str]) -> float:
        return sum(sorted(1 / owners[concept] for concept in shared))  # Sorted: same rounding.

    scores = {}
    for letter, (yes, no) in said.items():
        agreed = (yes & affirmed) | (no & denied)
        if yes & _SHORTFALLS:
            agreed |= yes & denied  # "There is no label" says "Missing label".
        contradicted = ((yes & denied) | (no & affirmed)) - agreed
        # The share of the option that was said lets "top" prefer "Top" to "Top left".
        share = weight(agreed) / (weight(yes | no) or 1)
        scores[letter] = weight(agreed) * (1 + share) + weight(contradicted) * _CONTRADICTION
    return scores


def closest_option(text: str, options: Options) -> str:
    """The option with the most overlap; among equals, the one spelt most like the text."""
    scores = overlaps(text, options)
    best = max(scores.values())
    tied = [letter for letter in options if scores[letter] == best]
    if len(tied) == 1:
        return tied[0]
    ending = text[-_SPELLING_CHARS:].lower()

    def likeness(letter: str) -> tuple[float, str]:
        option = options[letter][:_SPELLING_CHARS].lower()
        # The text breaks the last tie, so that the order of the options never matters.
        return SequenceMatcher(None, ending, option, autojunk=False).ratio(), options[letter]

    return max(tied, key=likeness)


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
