"""The matching rules, in their order. docs/matching.md gives an example of each."""

import re

from mmad_tasks.core.reply_text import is_failure, without_reasoning
from mmad_tasks.questions.matching import paraphrase, yes_no
from mmad_tasks.questions.matching.mentions import find_mentions
from mmad_tasks.questions.matching.named import Survey, meant_letter, opening
from mmad_tasks.questions.matching.plain_text import plain, sentences
from mmad_tasks.questions.matching.result import Match, Options
from mmad_tasks.questions.matching.statements import (
    after_correction,
    before_next_question,
    is_taken_back,
    statements,
)

# Statements are sought everywhere. The slower rules read this much of each end of a reply.
_END_CHARS = 8000

_LEADING_LETTER = re.compile(r"(Answer: ?)?\(?([A-Z])(?:[.):] ?|\Z)")
_VERB_AHEAD = re.compile(r" (?:are|is|do|don't|can|would)\b")


def match_option(reply: str | None, options: Options, *, cut_off: bool = False) -> Match:
    """The option that a reply chose, given the options as shown, from capital letter to text.

    `cut_off` says that the reply reached the token limit. Then only a stated answer counts.
    """
    if reply is None or is_failure(reply):
        return Match(None, "failed")
    return read_option(reply, options, cut_off=cut_off)


def read_option(text: str, options: Options, *, cut_off: bool = False) -> Match:
    """As `match_option`, for a text known to be the model's, even if it begins with "Error:"."""
    if match := _exact(text.strip(), options):
        return match

    reply = text
    outside, unclosed = without_reasoning(reply)
    cut_off = cut_off or unclosed
    text = plain(outside)
    if not text and not cut_off:
        text = plain(reply)  # The model answered inside its reasoning block, or not at all.
    if not options or not any(map(str.isalnum, text)):
        return Match(None, "cut_off" if cut_off else "empty")

    first_part = before_next_question(text)
    if first_part != text and (match := _committed(first_part, options)):
        return match
    if cut_off:
        return _committed(text, options) or Match(None, "cut_off")
    return _exact(text, options) or _finished(text, options)


def _committed(text: str, options: Options) -> Match | None:
    """An answer that the reply has committed to, whatever might have followed."""
    if match := _exact(text, options):
        return match
    letters, rest = _last_statement(text, options, unconditional=True)
    match = Match(letters[0], "stated") if len(letters) == 1 else None
    if not match:
        rest = _ends(text)
        match = opening(rest, options, cut_off=True) or Survey(rest, options).declared()
    # Only an option that comes straight after a correction replaces it: "Wait, no: C."
    tail, is_firm = after_correction(rest)
    if match and is_firm and (change := opening(tail, options, cut_off=True)):
        return Match(change.letter, "corrected")
    return None if is_taken_back(rest) else match


def _finished(text: str, options: Options) -> Match:
    letters, rest = _last_statement(text, options)
    if len(letters) == 1:
        return _corrected(rest, options, firm_only=True) or Match(letters[0], "stated")
    text = rest if letters else _ends(text)  # After "the answer is A or C", only the rest can help.

    opened = opening(text, options)
    by_letter = opened is not None and opened.rule == "letter"
    if match := _corrected(text, options, firm_only=by_letter) or (opened if by_letter else None):
        return match

    survey = Survey(text, options)
    if match := survey.favoured() or survey.only_letter() or opened:
        return match
    if survey.letters:
        return survey.quoted() or _after_echo(survey) or Match(None, "ambiguous")

    left = {k: option for k, option in options.items() if k not in survey.rejected} or options
    quoted, concluded = survey.quoted(), paraphrase.concluded(text, left)
    if quoted and (not concluded or concluded.letter == quoted.letter):
        return quoted
    return (
        survey.last_standing()
        or paraphrase.undecided(text, left)
        or concluded
        or paraphrase.described(text, left)
        or paraphrase.last_resort(text, left)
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


def _last_statement(
    text: str, options: Options, *, unconditional: bool = False
) -> tuple[tuple[str, ...], str]:
    """The letters of the last statement that names options, and the text from there on."""
    for start, said in statements(text, unconditional=unconditional):
        if letters := _stated_letters(said, options):
            return letters, _ends(text[start:])
    return (), ""


def _stated_letters(said: str, options: Options) -> tuple[str, ...]:
    """The options that the words after "the answer is" begin with."""
    if (match := _exact(said, options)) and match.letter:
        return (match.letter,)
    mentions = find_mentions(said, options)
    if mentions and not said[: mentions[0].start].strip("( "):
        first = mentions[0]
        if said.startswith("?", first.end):
            return ()
        if _VERB_AHEAD.match(said, first.end):  # "The answer is B, A and C are wrong."
            first = first._replace(letters=first.letters[:1])
        letter = meant_letter(first, said, options)
        return (letter,) if letter else first.letters
    pair, word = yes_no.yes_and_no(options), yes_no.opening_word(said)
    return (pair[0] if word else pair[1],) if pair and word is not None else ()


def _corrected(text: str, options: Options, *, firm_only: bool) -> Match | None:
    """The answer given after a "wait" or an "actually".

    With `firm_only`, mild words such as "on closer inspection" count only if a letter follows:
    they more often explain an answer than change it.
    """
    tail, is_firm = after_correction(text)
    if not tail:
        return None
    survey = Survey(tail, options)
    match = survey.favoured() or opening(tail, options)
    if not match and len(sentences(tail)) == 1:  # A longer tail may only double-check.
        match = survey.only_letter() or survey.quoted()
    if not match and yes_no.yes_and_no(options):
        match = paraphrase.described(tail, options)
    if match and (is_firm or not firm_only or match.rule == "letter"):
        return Match(match.letter, "corrected")
    return None


def _after_echo(survey: Survey) -> Match | None:
    """What the reply says in its own words after it has repeated all of the options."""
    if len(survey.letters | survey.rejected) < len(survey.options):
        return None
    rest = survey.text[max(m.end for m in survey.mentions if m.by_letter) :]
    left = {letter: survey.options[letter] for letter in sorted(survey.letters)}
    return paraphrase.concluded(rest, left) or paraphrase.described(rest, left)
