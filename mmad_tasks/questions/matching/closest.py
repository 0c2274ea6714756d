"""Choose an option for a reply that puts its answer in other words, but only on evidence."""

import re
from collections import Counter
from difflib import get_close_matches
from math import fsum

from mmad_tasks.questions.matching import yes_no
from mmad_tasks.questions.matching.cues import CONTRAST, ON_TOPIC, REFUSAL
from mmad_tasks.questions.matching.plain_text import Options, sentences
from mmad_tasks.questions.matching.words import concepts, listed_concepts

_CONTRADICTION = -0.25  # A concept that one side affirms and the other denies.
_UNLISTED = 0.9  # A word with no synonyms is more often the product's name than its defect.
# Off the topic, shared words are evidence only if their shares of the option and of the text add
# up to enough. A single word must also be the least share of the text.
_LEAST, _ENOUGH = 0.15, 0.5
_SHORT_CHARS = 160  # Spelling is compared only in a short reply: a long one is near to anything.
_WORD = re.compile(r"[a-z]{4,}")
_PRESENTED = re.compile(r"\b(?:shows|of|see|this is) an? (\w+)(?: \w+)?(?=\.|$| in the)")
_ASIDE = re.compile(r"(?:wh|how|is|are|do|can)\w* .*\?$|i hope|let me know|please|answer with")
_FLAWLESS = re.compile(r"(?:there is )?no (?:visible )?(?:defect|anomal)|(?:good|normal)\.?$")


def described(text: str, options: Options) -> str | None:
    """The option that the text gives in other words."""
    text = _without_asides(text.lower())
    if yes_no.yes_and_no(options):
        return yes_no.answer(text, options)
    flawless = [letter for letter, option in options.items() if _FLAWLESS.match(option.lower())]
    if flawless and yes_no.reports_defect(text) is False:
        return min(flawless, key=options.__getitem__)
    # "The image shows a screw" only presents the product that "the head of the screw" is about.
    known = " ".join(options.values()).lower()
    text = _PRESENTED.sub(lambda thing: "" if f"the {thing[1]}" in known else thing[0], text)
    if len(text) <= _SHORT_CHARS:
        cutoff = 0.75 if text.count(" ") < 2 else 0.83
        text = _WORD.sub(lambda word: _respelt(word[0], known, cutoff), text)
    # Where a reply finds a defect, its sentences on what is in order would only mislead.
    rest = [part for part in sentences(text) if yes_no.reports_defect(part) is not False]
    return _closest("\n".join(rest), options) or _closest(text, options)


def fullest_option(letter: str, sentence: str, options: Options) -> str:
    """The option, or a fuller one: "at the top, on the left" quotes "Top" but means "Top left"."""
    own = concepts(options[letter])[0]
    fuller = {k: o for k, o in options.items() if own < concepts(o)[0] <= concepts(sentence)[0]}
    return (own and fuller and _closest(sentence, fuller)) or letter


def _closest(text: str, options: Options) -> str | None:
    """The option that the text says most of. A concept counts less the more options have it."""
    affirmed, denied = concepts(text)
    said = {letter: concepts(option) for letter, option in options.items()}
    owners = Counter(concept for yes, no in said.values() for concept in yes | no)
    shortfalls = concepts("missing poor reduced loss fail")[0]  # These imply a negation.

    def weight(shared: frozenset[str]) -> float:
        return fsum((1 if c in listed_concepts() else _UNLISTED) / owners[c] for c in shared)

    scores, on_topic = {}, ON_TOPIC.search(text.lower())
    for letter, (yes, no) in said.items():
        agreed = (yes & affirmed) | (no & denied)
        if yes & shortfalls:
            agreed |= yes & (denied - shortfalls)  # "There is no label" says "Missing label".
        if yes == {"0"} and denied:  # "There are no pins."
            agreed = yes
        contradicted = ((yes & denied) | (no & affirmed)) - agreed
        # The share of the option that was said lets "top" prefer "Top" to "Top left".
        share = weight(agreed) / (weight(yes | no) or 1)
        score = weight(agreed) * (1 + share) + weight(contradicted) * _CONTRADICTION
        of_text = len(agreed) / (len(affirmed | denied) or 1)
        is_enough = share + of_text >= _ENOUGH and (len(agreed) > 1 or of_text > _LEAST)
        if score > 0 and (on_topic or is_enough):
            scores[letter] = score
    best = [letter for letter, score in scores.items() if score == max(scores.values())]
    return best[0] if len(best) == 1 else None


def _respelt(word: str, known: str, cutoff: float) -> str:
    """The known word that this one nearly is, unless it has a meaning of its own."""
    alike = [other for other in _WORD.findall(known) if other[0] == word[0]]
    is_listed = concepts(word)[0] <= listed_concepts().keys()
    return word if is_listed else next(iter(get_close_matches(word, alike, 1, cutoff)), word)


def _without_asides(lower: str) -> str:
    """Drop echoes and courtesies, and keep only the guess of "I cannot tell, but it is rusty"."""
    parts = [part for part in sentences(lower) if not _ASIDE.match(part)]
    if REFUSAL.search(lower):
        parts = [c for part in parts for c in CONTRAST.split(part) if not REFUSAL.search(c)]
    return "\n".join(parts)
