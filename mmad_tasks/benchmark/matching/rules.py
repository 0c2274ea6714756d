"""The matching rules, in their order."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from mmad_tasks.benchmark.matching import yes_no
from mmad_tasks.benchmark.matching.closest import closest_option, fullest_option, overlaps
from mmad_tasks.benchmark.matching.mentions import Mention, find_mentions
from mmad_tasks.benchmark.matching.refusals import undecided_option, without_refusals
from mmad_tasks.benchmark.matching.stance import CONCLUSION, Stance, stances, starts_line
from mmad_tasks.benchmark.matching.statements import (
    after_correction,
    before_next_question,
    statements,
)
from mmad_tasks.benchmark.matching.text import first_sentence, last_sentence, plain, sentences
from mmad_tasks.benchmark.replies import is_failure, without_reasoning

Options = Mapping[str, str]

# Statements are sought everywhere. The slower rules read this much of each end of a reply.
_END_CHARS = 8000

_LEADING_LETTER = re.compile(r"(Answer: ?)?\(?([A-Z])(?:[.):] ?|\Z)")
_STANDS_ALONE = re.compile(r"""[)"']?(?:[.,:;!\n(]| [-—(]| because| since|[^\x00-\x7f]|\Z)""")
_VERB_AHEAD = re.compile(r" (?:are|is|do|don't|can|would)\b")
_ALL_OPTIONS = re.compile(r"all (?:of )?(?:the )?(?:above|these|them)", re.IGNORECASE)
_CAPITAL = re.compile(r"\b[A-Z]\b")


@dataclass(frozen=True)
class Match:
    """The letter read, or None for no answer, and the name of the rule that decided."""

    letter: str | None
    rule: str


def match_option(reply: str | None, options: Options, *, cut_off: bool = False) -> Match:
    """The option that a reply chose, given the options as shown, from capital letter to text.

    `cut_off` says that the reply reached the token limit. Then only a stated answer counts.
    """
    if reply is None or is_failure(reply):
        return Match(None, "failed")
    if match := _exact(reply.strip(), options):
        return match

    outside, unclosed = without_reasoning(reply)
    if unclosed and reply.rstrip().endswith("</answer>"):  # It finished, but forgot to close.
        outside, unclosed = reply[max(reply.rfind("<answer>"), 0) :], False
    cut_off = cut_off or unclosed
    text = plain(outside)
    if not text and not cut_off:
        text = plain(reply)  # The model answered inside its reasoning block, or not at all.
    if not options or not any(map(str.isalnum, text)):
        return Match(None, "cut_off" if cut_off else "empty")

    first_part = before_next_question(text)
    if first_part != text and (match := _read(first_part, options, cut_off=True)).letter:
        return match
    return _read(text, options, cut_off=cut_off)


def _read(text: str, options: Options, *, cut_off: bool) -> Match:
    if match := _exact(text, options) or _stated(text, options, cut_off=cut_off):
        return match
    text = _ends(text)
    if cut_off:
        return _opening(text, options) or _declared(text, options) or Match(None, "cut_off")
    corrected = after_correction(text)
    return (
        _correction(corrected, options)
        or _corrected_verdict(corrected, options)
        or _opening(text, options, by_letter=True)
        or _mentioned(text, options)
        or _paraphrased(text, options)
    )


def _ends(text: str) -> str:
    return text if len(text) <= 2 * _END_CHARS else f"{text[:_END_CHARS]}\n{text[-_END_CHARS:]}"


def _exact(text: str, options: Options) -> Match | None:
    """Nothing but a letter, an option's text or both. Most replies end here, so it is quick."""
    found = _LEADING_LETTER.match(text)
    if found and found[2] in options:
        rest = text[found.end() :].rstrip(".")
        if not rest or rest == options[found[2]].rstrip("."):
            return Match(found[2], "stated" if found[1] else "letter")
    lower = text.rstrip(".").lower()
    same = [letter for letter, option in options.items() if option.rstrip(".").lower() == lower]
    if lower and same:
        return Match(next((k for k in same if options[k] == text), same[0]), "option_text")
    return None


def _stated(text: str, options: Options, *, cut_off: bool) -> Match | None:
    """The last explicit statement that names an option, unless the reply then corrects it."""
    unreadable: set[str] = set()  # Spares the work when a reply repeats itself.
    for start, said in statements(text):
        if said in unreadable:
            continue
        letters = _stated_letters(said, options)
        if not letters:
            unreadable.add(said)
            continue
        rest = _ends(text[start:])
        if len(letters) > 1:
            return None if cut_off else _mentioned(rest, options)
        corrected = None if cut_off else _correction(after_correction(rest), options)
        return corrected or Match(letters[0], "stated")
    return None


def _stated_letters(said: str, options: Options) -> tuple[str, ...]:
    """The options that the words after "the answer is" begin with."""
    if (match := _exact(said, options)) and match.letter:
        return (match.letter,)
    mentions = find_mentions(said, options)
    if mentions and mentions[0].start <= said.startswith("("):
        first = mentions[0]
        if said.startswith("?", first.end):
            return ()
        if _VERB_AHEAD.match(said, first.end):  # "B, A and C are wrong"
            first = first._replace(letters=first.letters[:1])
        letter = _letter_of(first, said, options)
        return (letter,) if letter else first.letters
    pair, word = yes_no.yes_and_no(options), yes_no.opening_word(said)
    return (pair[0] if word else pair[1],) if pair and word is not None else ()


def _letter_of(mention: Mention, text: str, options: Options) -> str | None:
    """The one option meant. Several mean one only if it stands for them, as "Both A and B" does."""
    named = set(mention.letters)
    if len(named) > 1:
        for letter, option in options.items():
            is_all = _ALL_OPTIONS.match(option) and named == set(options) - {letter}
            is_both = option.lower().startswith("both") and named == set(_CAPITAL.findall(option))
            if (is_all or is_both) and " or " not in text[mention.start : mention.end]:
                return letter
        return None
    if mention.by_letter:
        return mention.letters[0]
    sentence = last_sentence(text[: mention.start]) + first_sentence(text[mention.start :])
    return fullest_option(mention.letters[0], sentence, options)


def _correction(corrected: str, options: Options) -> Match | None:
    """The option named after a "wait" or an "actually"."""
    match = _mentioned(corrected, options) if corrected else None
    return Match(match.letter, "corrected") if match and match.letter else None


def _corrected_verdict(corrected: str, options: Options) -> Match | None:
    pair = yes_no.yes_and_no(options) if corrected else None
    if not pair or without_refusals(corrected)[1]:
        return None
    verdict = yes_no.reports_defect(corrected)
    return None if verdict is None else Match(pair[0] if verdict else pair[1], "corrected")


def _opening(text: str, options: Options, *, by_letter: bool = False) -> Match | None:
    """The option that the reply opens with, unless that starts a list or is then rejected."""
    mentions = find_mentions(text, options)
    if not mentions or not starts_line(text, mentions[0]) or "\n" in text[: mentions[0].start]:
        return None
    first, others = mentions[0], mentions[1:]
    words = len(text[first.start : first.end].split())
    if (by_letter and not first.by_letter) or len(first.letters) > 1:
        return None
    if not _STANDS_ALONE.match(text, first.end - text.endswith(")", 0, first.end)) and words < 3:
        return None
    if _starts_list(text, first, others) or stances(text, [first])[0] == Stance.REJECTED:
        return None
    return Match(_letter_of(first, text, options), "letter" if first.by_letter else "option_text")


def _starts_list(text: str, first: Mention, others: list[Mention]) -> bool:
    if not others or others[0].letters == first.letters:
        return False
    second = others[0]
    if second.start - first.end <= 2 and _STANDS_ALONE.match(text, second.end):
        return second.by_letter == first.by_letter
    items = [m.letters for m in others if m.by_letter and starts_line(text, m)]
    return first.letters == ("A",) and items[:1] == [("B",)] and first.letters not in items


def _declared(text: str, options: Options) -> Match | None:
    """The last letter that is said to be correct."""
    mentions = find_mentions(text, options)
    for mention, stance in reversed(list(zip(mentions, stances(text, mentions), strict=True))):
        if stance == Stance.DECLARED and mention.by_letter and len(mention.letters) == 1:
            return Match(mention.letters[0], "stated")
    return None


def _mentioned(text: str, options: Options) -> Match | None:
    """The option that the reply favours among those it names, or the one it leaves standing."""
    mentions = find_mentions(text, options)
    rejected: set[str] = set()
    standing: list[tuple[Stance, Mention]] = []
    for mention, stance in zip(mentions, stances(text, mentions), strict=True):
        if stance == Stance.REJECTED:
            rejected.update(mention.letters)
        else:
            if stance > Stance.NEUTRAL and len(mention.letters) == 1:
                rejected.difference_update(mention.letters)
            standing.append((stance, mention))

    def is_live(mention: Mention) -> bool:
        return not rejected.issuperset(mention.letters)

    singles = [
        (stance, mention, letter)
        for stance, mention in standing
        if is_live(mention) and (letter := _letter_of(mention, text, options))
    ]
    letters = {k for _, m in standing if m.by_letter for k in m.letters} - rejected
    favoured = [
        (min(stance, Stance.CONCLUDED), m.by_letter, stance, m.start, letter)
        for stance, m, letter in singles
        if stance >= (Stance.SUPPORTED if m.by_letter else Stance.CONCLUDED)
    ]
    if favoured:
        _, by_letter, _, _, letter = max(favoured)
        return Match(letter, "letter" if by_letter else "option_text")
    if len(letters) == 1:
        return Match(letters.pop(), "letter")
    if not letters and (match := _opening(text, options)):
        return match
    quoted = [(s, m.start, k) for s, m, k in singles if not m.by_letter or len(m.letters) > 1]
    if len({letter for _, _, letter in quoted}) == 1 or any(
        s > Stance.NEUTRAL for s, _, _ in quoted
    ):
        return Match(max(quoted)[2], "option_text")
    if len(options) - len(rejected) == 1 and (len(options) > 2 or mentions[0].by_letter):
        return Match(next(iter(set(options) - rejected)), "elimination")
    if letters:
        return _beside_list(text, mentions, letters, options) or Match(None, "ambiguous")
    return None


def _beside_list(
    text: str, mentions: list[Mention], letters: set[str], options: Options
) -> Match | None:
    """What the reply says after repeating all of the options."""
    if len(letters) < len(options):
        return None
    return _described(text[max(m.end for m in mentions if m.by_letter) :], options)


def _paraphrased(text: str, options: Options) -> Match:
    """The last rules, for a reply that singles out no option by name."""
    if undecided := undecided_option(text, options):
        return Match(closest_option(text, undecided), "closest")
    rest, refused = without_refusals(text)
    if match := _described(rest, options):
        return match
    if refused:
        return Match(None, "refusal")
    if pair := yes_no.yes_and_no(options):
        return Match(pair[1] if yes_no.is_denial(text) else pair[0], "closest")
    return Match(closest_option(text, options), "closest")


def _described(text: str, options: Options) -> Match | None:
    """The option that the text gives in other words; None if it has nothing of any option."""
    if pair := yes_no.yes_and_no(options):
        verdict = yes_no.reports_defect(text)
        verdict = yes_no.opening_word(text) if verdict is None else verdict
        return None if verdict is None else Match(pair[0] if verdict else pair[1], "yes_no")
    mentions = find_mentions(text, options)
    judged = zip(mentions, stances(text, mentions), strict=True)
    rejected = {k for m, s in judged if s == Stance.REJECTED and m.by_letter for k in m.letters}
    options = {k: option for k, option in options.items() if k not in rejected} or options
    stated = [said for _, said in statements(text)]
    conclusions = [s for s in reversed(sentences(text)) if CONCLUSION.search(s.lower())]
    for part in (*stated[:1], *conclusions[:1], text):
        if max(overlaps(part, options).values()) > 0:
            return Match(closest_option(part, options), "closest")
    return None
