"""Find the places where plain text names options, by letter or by their own words."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from mmad_tasks.questions.matching.closest import fullest_option
from mmad_tasks.questions.matching.plain_text import Options, around, pattern, plain
from mmad_tasks.questions.matching.words import DIGITS, concepts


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
    \b(?:character|vitamin|type|grade|pad|part|component|capacitor|wire|point|side|item|label|class
    |model|image|figure|sample|region|area|row|pin|position|usb|marked|printed|an?|the|port
    |resistor|terminal|slot|connector|compartment|line|size|zone|section|labell?ed|stamped) ["']?$
""")
# "The letter D on the pill" is a thing too, but "the letter D." is an answer.
_PRINTED_LETTER = re.compile(r"""letter ["']?\w["']? (?!is |because)\w|like the letter""")
# "A" is the article unless a word follows that could not follow one: a function word, or a
# verb such as "fits".
_ARTICLE_A = pattern(r"""
    [ai] (?=["']?[a-z0-9])(?!(?:(?:is|was|does|[wc]ould|can|should)(?:n?'t|not)?|might|may|must|will
    |has|and|n?or|but|as|because|since|so|for|with|over|to|in|on|if|here|given|based|due|which|the
    |instead|than|though|then|also
    |(?:best |\w+ly )?(?!series|lens|capsules)[a-z]{2,}[^su\W]s)(?![\w-]))
""")
_GOES_ON = re.compile(r"[ -](?!because|since)[\"']?[a-z0-9]")
_WORD_PART = re.compile("[a-z0-9]")
_ARTICLE = re.compile(r"^(?:an?|the) ")
_ARTICLE_BEHIND = re.compile(r"\b(?:an?|the) $")
_NUMBER = re.compile(rf"\b(?:{'|'.join([*DIGITS, *DIGITS.values()])})\b")
_NUMBER_WORDS = {digits: word for word, digits in DIGITS.items()}
_NOT_A_COUNT_BEHIND = re.compile(r"(?:\b(?:step|image|figure|this|that|each|normal) |\d[.,])$")
_NOT_A_COUNT = re.compile(r"(?m)\w+(?: (?:images|pictures|options|of the)\b|[.,]\d)|^\d+[.)] \w")
# These are answers only when they stand alone, unlike the "no" of "no doubt".
_PARTICLES = ("no", "none", "maybe")
_LABEL_GAP = re.compile(r"[.:,)]? ?[-—]? ?[(\"']?")
_NEW_CLAUSE = re.compile(r" (?!and |n?or |are )[a-z0-9]")
_JOINER = re.compile(r"""[)"']?(?:\.?,? ?(?P<word>and|n?or|vs\.?|[/&或和]) ?|, ?| )(?:maybe )?""")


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
        return not _GOES_ON.match(lower, end)
    if quote not in DIGITS and not quote.isdigit():
        return True
    is_label = _NOT_A_COUNT_BEHIND.search(lower, max(start - 12, 0), start)
    return not (is_label or _NOT_A_COUNT.match(lower, start))


def _letters(text: str, lower: str, options: Options) -> Iterator[Mention]:
    for found in _LETTER.finditer(lower):
        letter, start = lower[found.start()].upper(), found.start()
        if letter not in options:
            continue
        label = _LABEL.search(lower, max(start - 10, 0), start)
        if (label and label["word"] and text[start].isupper()) or _is_option_letter(lower, start):
            yield Mention(label.start() if label else start, found.end(), (letter,), True)


def _is_option_letter(lower: str, start: int) -> bool:
    """Whether a lone letter is neither part of a name, as in "vitamin C", nor the article."""
    behind = max(start - 18, 0)
    is_name = _NAMES_A_THING.search(lower, behind, start)
    is_printed = _PRINTED_LETTER.search(lower, behind, start + 17)
    return not (is_name or is_printed or _ARTICLE_A.match(lower, start))


def _with_labels(lower: str, found: list[Mention]) -> list[Mention]:
    """Drop what lies inside a longer mention, and make one of "B. Crack" or "Crack (B)"."""
    kept: list[Mention] = []
    for mention in sorted(found, key=lambda m: (m.start, -m.end, not m.by_letter)):
        last = kept[-1] if kept else Mention(0, 0, (), False)
        if mention.end <= last.end or (mention.start < last.end and not last.by_letter):
            continue
        gap = lower[last.end : mention.start]
        is_labelled = last.by_letter and not mention.by_letter and last.letters == mention.letters
        if is_labelled and _LABEL_GAP.fullmatch(gap):
            kept[-1] = last._replace(end=mention.end)
        elif kept and not last.by_letter and lower[mention.start] == "(" and gap in ("", " ", ". "):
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
    if lower.endswith("not ", 0, row.start) and lower[mention.end : mention.end + 1] in ".\n":
        return len(row.letters) == 1  # "Not B, D."
    return _NEW_CLAUSE.match(lower, mention.end) is not None


def find_mentions(text: str, options: Options) -> list[Mention]:
    """The mentions in order. They never overlap: the longest wins, so "Top left" hides "Top"."""
    lower = text.lower()
    found = [*_quotes(lower, options), *_letters(text, lower, options)]
    return _in_rows(lower, _with_labels(lower, found))


def meant_letter(mention: Mention, text: str, options: Options) -> str | None:
    """The one option meant. Several mean one only if it stands for them, as "Both A and B" does."""
    if len(mention.letters) > 1:
        is_choice = " or " in text[mention.start : mention.end]
        return None if is_choice else _combined_option(set(mention.letters), options)
    if mention.by_letter:
        return mention.letters[0]
    sentence = "".join(around(text, mention.start, mention.start))
    return fullest_option(mention.letters[0], sentence, options)


def _combined_option(letters: set[str], options: Options) -> str | None:
    for letter, option in options.items():
        is_all = "allof" in concepts(option)[0] and letters == set(options) - {letter}
        is_both = option.startswith("Both") and letters <= set(re.split(r"\W", option))
        if is_all or is_both:
            return letter
    return None
