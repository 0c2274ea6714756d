"""Choose among the options that a reply names, by letter or by their text."""

import re

from mmad_tasks.questions.matching.closest import combined_option, fullest_option
from mmad_tasks.questions.matching.cues import CONDITION
from mmad_tasks.questions.matching.mentions import Mention, find_mentions
from mmad_tasks.questions.matching.plain_text import around, pattern
from mmad_tasks.questions.matching.result import Match, Options
from mmad_tasks.questions.matching.stance import Stance, stances, starts_line

_LABEL_CHARS = 60  # Room for the labels and joining words around two options.

_STANDS_ALONE = re.compile(r"(?<=\))|[.,:;!\n(]| [-—(]| because| since|[^\x00-\x7f]|\Z")
# What may follow an opening answer in a reply that was cut off: a full stop, or its reason.
_SETTLED = pattern(r"""
    (?<=[.!])|[.!\n]|\Z|,? (?:because|since|as|which|is (?:visible|present))\b
    |(?:(?<=yes)|(?<=no))[,;]
""")
_ALTERNATIVE = re.compile(r"\W*(?:or|maybe|perhaps|possibly|unless|if)\b")


def meant_letter(mention: Mention, text: str, options: Options) -> str | None:
    """The one option meant. Several mean one only if it stands for them, as "Both A and B" does."""
    named = set(mention.letters)
    if len(named) == 1 and mention.by_letter:
        return mention.letters[0]
    if len(named) == 1:
        sentence = "".join(around(text, mention.start, mention.start))
        return fullest_option(mention.letters[0], sentence, options)
    if " or " in text[mention.start : mention.end]:
        return None
    return combined_option(named, options)


def opening(text: str, options: Options, *, cut_off: bool = False) -> Match | None:
    """The option that the reply opens with, unless that starts a list or is at once rejected."""
    # Only the starts of lines matter, so a long explanation need not be searched.
    room = 2 * max(map(len, options.values())) + _LABEL_CHARS
    starts = "\n".join(line[:room] for line in text.split("\n"))
    mentions = find_mentions(starts, options)
    if not mentions:
        return None
    first, *others = mentions
    if len(first.letters) > 1 or "\n" in text[: first.start] or not starts_line(text, first):
        return None
    # A word or two may only begin a sentence: "Two images are given", "Option A is a crack".
    is_long = text.count(" ", first.start, first.end) >= 2
    if not (is_long or _STANDS_ALONE.match(text, first.end)):
        return None
    if _starts_list(starts, first, others) or stances(text, [first]) == [Stance.REJECTED]:
        return None
    if cut_off and not _is_settled(text.lower(), first):
        return None
    return _match(first, meant_letter(first, text, options))


def _is_settled(lower: str, first: Mention) -> bool:
    """Whether an opening is an answer even though we cannot see how the reply would have ended."""
    if _ALTERNATIVE.match(lower, first.end):
        return False
    if not first.by_letter:
        return _SETTLED.match(lower, first.end) is not None
    # A review of the options starts at A, as "A. Dent: ..." or under the heading "Option A".
    is_heading = lower.startswith("option") and not lower.startswith(".", first.end)
    has_remark = lower.startswith((":", " -", " —"), first.end)
    return first.letters != ("A",) or not (is_heading or has_remark)


def _starts_list(text: str, first: Mention, others: list[Mention]) -> bool:
    if not others or others[0].letters == first.letters:
        return False
    second = others[0]
    if second.start - first.end <= 2 and _STANDS_ALONE.match(text, second.end):
        goes_on = second.letters > first.letters or not first.by_letter
        return second.by_letter == first.by_letter and goes_on
    if ":\n" in text[first.end + 1 : second.start]:  # A heading, such as "Why not the others:".
        return False
    if all(text.startswith("Option", m.start) for m in (first, second)):
        return (first.letters[0], second.letters[0]) == ("A", "B")
    items = [m.letters for m in others if m.by_letter and starts_line(text, m)]
    return first.letters == ("A",) and items[:1] == [("B",)] and first.letters not in items


def _match(mention: Mention, letter: str | None) -> Match:
    return Match(letter, "letter" if mention.by_letter else "option_text")


class Survey:
    """Every mention in a text, with the text's stance towards it."""

    def __init__(self, text: str, options: Options) -> None:
        self.text, self.options = text, options
        self.mentions = find_mentions(text, options)
        judged = list(zip(self.mentions, stances(text, self.mentions), strict=True))

        # A rejection holds until the text speaks up for that option.
        self.rejected: set[str] = set()
        for mention, stance in judged:
            if stance == Stance.REJECTED:
                self.rejected.update(mention.letters)
            elif stance > Stance.NEUTRAL and len(mention.letters) == 1:
                self.rejected.difference_update(mention.letters)

        standing = [
            (mention, stance)
            for mention, stance in judged
            if stance != Stance.REJECTED and not self.rejected.issuperset(mention.letters)
        ]
        self.letters = {k for m, _ in standing if m.by_letter for k in m.letters} - self.rejected
        self._candidates = [
            (mention, stance, letter)
            for mention, stance in standing
            if (letter := meant_letter(mention, text, options))
        ]

    def declared(self) -> Match | None:
        """The last letter that is said, with no "if", to be correct."""
        letters = [
            letter
            for mention, stance, letter in self._candidates
            if mention.by_letter and stance == Stance.DECLARED
            if not CONDITION.search("".join(around(self.text, mention.start, mention.end)).lower())
        ]
        return Match(letters[-1], "stated") if letters else None

    def favoured(self) -> Match | None:
        """The strongest claim: conclusion over support, letter over text, later over earlier."""
        claims = [
            (min(stance, Stance.CONCLUDED), mention.by_letter, stance, mention, letter)
            for mention, stance, letter in self._candidates
            if stance >= (Stance.SUPPORTED if mention.by_letter else Stance.CONCLUDED)
        ]
        return _match(*max(claims)[-2:]) if claims else None

    def only_letter(self) -> Match | None:
        return Match(min(self.letters), "letter") if len(self.letters) == 1 else None

    def quoted(self) -> Match | None:
        """The last option that is quoted with support, or else the only one quoted."""
        quotes = [
            (stance, mention, letter)
            for mention, stance, letter in self._candidates
            if not mention.by_letter or len(mention.letters) > 1
        ]
        if not quotes:
            return None
        stance, mention, letter = max(quotes)
        is_only = all(other == letter for _, _, other in quotes)
        return _match(mention, letter) if stance > Stance.NEUTRAL or is_only else None

    def last_standing(self) -> Match | None:
        """The one option that is not rejected."""
        left = set(self.options) - self.rejected
        # Of two options, a word that is denied says little: "I cannot say yes".
        is_telling = len(self.options) > 2 or any(m.by_letter for m in self.mentions)
        return Match(left.pop(), "elimination") if len(left) == 1 and is_telling else None
