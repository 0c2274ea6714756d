"""Find the places where plain text names options, by letter or by their own words."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from mmad_tasks.questions.matching.closest import combined_option, fullest_option
from mmad_tasks.questions.matching.plain_text import Options, around, pattern, plain
from mmad_tasks.questions.matching.words import DIGITS


class Mention(NamedTuple):
    """One option, or several named in a row as in "A or C"."""

    start: int
    end: int
    letters: tuple[str, ...]
    by_letter: bool


# A lone letter, but not one of "C-shaped", "USB-C", "I'd", "e.g.", "N/A" or "20 °C".
_LETTER = pattern(r"""
    (?<![a-zà-ỹ0-9°\\])[a-z](?![a-zà-ỹ0-9])(?<![a-z]['.-].)(?<!\bn/.)
    (?!-[a-z]{2}|\.[a-z]\.|'[a-z])[)\]"']?
""")
_LABEL = re.compile(r"""(?:(?P<word>options? |choices? |选项)[(\["']?|[(\["'])$""")
_NAMES_A_THING = pattern(r"""
    \b(?:character|vitamin|type|grade|pad|part|component|capacitor|resistor|wire
    |terminal|slot|point|side|panel|port|connector|compartment|item|object|label|brand|batch|line
    |class|size|series|model|image|picture|figure|sample|region|area|zone|section|row|column|pin
    |position|location|marker|usb|labell?ed|marked|printed|stamped|embossed|engraved
    |capital|an?|the) ["']?$
""")
# "The letter D on the pill" is a thing too, but "the letter D." is an answer.
_PRINTED_LETTER = pattern(r"""
    letter ["']?\w["']? (?!is (?:the|correct)|because)\w|(?:like|of) (?:the|a) letter
""")
# "A" is the article unless a word follows that could not follow one: a function word, or a
# verb such as "fits".
_AFTER_LETTER_A = pattern(r"""
    [ ](?:is|isn't|was|and|or|nor|but|because|since|as|so|for|with|over|than|then|to|in|on|at|if
    |would|wouldn't|could|can|cannot|can't|should|might|may|must|will|does|doesn't|has|here|though
    |given|based|due|which|the|it|instead|too|again|also|being|out|after
    |(?:(?:best|only|\w+ly) )?(?!series|lens|canvas|capsules)[a-z]{2,}[^su\W]s)(?![\w-])
""")
_WORD_AHEAD = re.compile(r" [\"']?[a-z0-9]")
_WORD_PART = re.compile("[a-z0-9]")
_ARTICLE = re.compile(r"^(?:an?|the) ")
_ARTICLE_BEHIND = re.compile(r"\b(?:an?|the) $")
_NUMBER = re.compile(rf"\b(?:{'|'.join([*DIGITS, *DIGITS.values()])})\b")
_NUMBER_WORDS = {digits: word for word, digits in DIGITS.items()}
_NOT_A_COUNT_BEHIND = pattern(r"""
    (?:\b(?:step|image|picture|figure|question|row|twenty|thirty|this|that|each|which|other
    |reference|normal|first|second) |\d[.,])$
""")
_NOT_A_COUNT_AHEAD = re.compile(r" (?:images|pictures|photos|options|of the|by one)\b|[.,]\d")
_LIST_NUMBER = re.compile(r"(?m)^\d+[.)] \w")
# These are answers only when they stand alone, unlike the "no" of "no doubt".
_PARTICLES = frozenset({"no", "none", "maybe", "unknown", "not sure", "possibly"})
_LABEL_GAP = re.compile(r"[.:,)]? ?[-—]? ?[(\"']?")
_SUFFIX_GAP = re.compile(r"[.\"']{0,2} ?")
_JOINER = pattern(r"""
    [)"']?(?:\.?,? ?(?P<word>and/or|and|or|nor|vs\.?|versus|[/&或和]|或者) ?|, ?| )
    (?:(?:maybe|possibly|perhaps) )?
""")


@lru_cache(maxsize=1024)
def _spellings(option: str) -> frozenset[str]:
    """The ways to write an option: without its article, and with numbers as digits or words."""
    core = _ARTICLE.sub("", plain(option).lower().replace("-", " ").strip(" .!"))
    in_digits = _NUMBER.sub(lambda number: DIGITS.get(number[0], number[0]), core)
    in_words = _NUMBER.sub(lambda number: _NUMBER_WORDS.get(number[0], number[0]), core)
    return frozenset({core, in_digits, in_words} - {""})


def _quotes(lower: str, options: Options) -> Iterator[Mention]:
    spaced = lower.replace("-", " ")
    for letter, option in options.items():
        for spelling in _spellings(option):
            start = spaced.find(spelling)
            while start >= 0:
                end = start + len(spelling)
                if _is_whole_quote(lower, start, end):
                    article = _ARTICLE_BEHIND.search(lower, max(start - 4, 0), start)
                    yield Mention(article.start() if article else start, end, (letter,), False)
                start = spaced.find(spelling, end)


def _is_whole_quote(lower: str, start: int, end: int) -> bool:
    if _WORD_PART.search(lower[start - 1 : start] + lower[end : end + 1]):
        return False
    quote = lower[start:end]
    if quote in _PARTICLES:
        return not _WORD_AHEAD.match(lower[end : end + 3].replace("-", " "))
    return not (quote in DIGITS or quote.isdigit()) or not (
        _NOT_A_COUNT_BEHIND.search(lower, max(start - 12, 0), start)
        or _NOT_A_COUNT_AHEAD.match(lower, end)
        or _LIST_NUMBER.match(lower, start)
    )


def _letters(text: str, lower: str, options: Options) -> Iterator[Mention]:
    for found in _LETTER.finditer(lower):
        letter, start = lower[found.start()].upper(), found.start()
        if letter not in options:
            continue
        label = _LABEL.search(lower, max(start - 10, 0), start)
        is_named = label and label["word"] and text[start].isupper()
        if is_named or _is_option_letter(text, lower, start, options[letter]):
            yield Mention(label.start() if label else start, found.end(), (letter,), True)


def _is_option_letter(text: str, lower: str, start: int, option: str) -> bool:
    """Whether a lone letter is neither part of a name, as in "vitamin C", nor the article."""
    behind, end = max(start - 18, 0), start + 1
    if lower[start] in "ai" and _WORD_AHEAD.match(lower, end):
        is_label = lower[end + 1 : end + 3 + len(option)].rstrip(".") in _spellings(option)
        if not (is_label and text[start] == "A") and not _AFTER_LETTER_A.match(lower, end):
            return False  # "A Yes." is a label and its text, but "a crack" has an article.
    is_name = _NAMES_A_THING.search(lower, behind, start)
    return not (is_name or _PRINTED_LETTER.search(lower, behind, end + 16))


def _with_labels(lower: str, found: list[Mention]) -> list[Mention]:
    """Drop what lies inside a longer mention, and make one of "B. Crack" or "Crack (B)"."""
    kept: list[Mention] = []
    for mention in sorted(found, key=lambda m: (m.start, -m.end, not m.by_letter)):
        last = kept[-1] if kept else Mention(0, 0, (), False)
        if mention.end <= last.end or (mention.start < last.end and not last.by_letter):
            continue
        gap = lower[last.end : mention.start]
        is_labelled = last.by_letter and not mention.by_letter and last.letters == mention.letters
        is_bracketed = kept and not last.by_letter and lower[mention.start] == "("
        if is_labelled and _LABEL_GAP.fullmatch(gap):
            kept[-1] = last._replace(end=mention.end)
        elif is_bracketed and _SUFFIX_GAP.fullmatch(gap):
            kept[-1] = mention._replace(start=last.start)
        else:
            kept.append(mention)
    return kept


def _in_rows(lower: str, found: list[Mention]) -> list[Mention]:
    """Join "A, B or C" into one mention, since what is said of one is said of all."""
    rows = found[:1]
    for mention in found[1:]:
        row = rows[-1]
        joiner = _JOINER.fullmatch(lower, row.end, max(mention.start, row.end))
        # A comma alone also parts two clauses, as in "not A, B fits better".
        new_clause = joiner and not joiner["word"] and _starts_clause(lower, row, mention)
        if joiner and not new_clause and row.by_letter == mention.by_letter:
            letters = tuple(dict.fromkeys(row.letters + mention.letters))
            rows[-1] = row._replace(end=mention.end, letters=letters)
        else:
            rows.append(mention)
    return rows


def _starts_clause(lower: str, row: Mention, mention: Mention) -> bool:
    is_denied = len(row.letters) == 1 and lower.endswith(("not ", "n't "), 0, row.start)
    if is_denied and lower[mention.end : mention.end + 1] in ("", ".", "\n"):  # "Not B, D."
        return True
    goes_on = lower.startswith((" and ", " or ", " nor ", " are "), mention.end)
    return not goes_on and _WORD_AHEAD.match(lower, mention.end) is not None


def find_mentions(text: str, options: Options) -> list[Mention]:
    """The mentions in order. They never overlap: the longest wins, so "Top left" hides "Top"."""
    lower = text.lower()
    found = [*_quotes(lower, options), *_letters(text, lower, options)]
    return _in_rows(lower, _with_labels(lower, found))


def meant_letter(mention: Mention, text: str, options: Options) -> str | None:
    """The one option meant. Several mean one only if it stands for them, as "Both A and B" does."""
    if len(mention.letters) > 1:
        is_choice = " or " in text[mention.start : mention.end]
        return None if is_choice else combined_option(set(mention.letters), options)
    if mention.by_letter:
        return mention.letters[0]
    sentence = "".join(around(text, mention.start, mention.start))
    return fullest_option(mention.letters[0], sentence, options)
