"""Find an answer by its place: as all of a reply, at its very start, or alone on its last line."""

import re

from mmad_tasks.questions.matching import cues
from mmad_tasks.questions.matching.mentions import Mention, find_mentions
from mmad_tasks.questions.matching.plain_text import CONTEXT_CHARS, Options
from mmad_tasks.questions.matching.survey import stance_towards, starts_line
from mmad_tasks.questions.matching.words import concepts

_LABEL_CHARS = 60  # Room for the labels and joining words around two options.

_ITEM = re.compile(r"(?m)^(?:Answer: ?|[-•] ?)?(?:Option )?\(?([A-Z])(?:[.):]+ ?| - |$)(.*)")
_STANDS_ALONE = re.compile(r"(?<=\))|[.,:;!\n(]| [-—(]| because| since|[^\x00-\x7f]|\Z")
# What may follow an opening answer in a reply that was cut off: a full stop, or its reason.
_SETTLED = re.compile(r"[.!\n]|\Z|,? (?:because|since|as|is visible)\b|(?:(?<=yes)|(?<=no)),")


def exact(text: str, options: Options) -> tuple[str, str] | None:
    """The letter and rule for nothing but a letter, an option's text or both: most replies."""
    item = _ITEM.fullmatch(text)
    own = options.get(item[1]) if item else None
    if item and own is not None and item[2].rstrip(".").lower() in ("", own.rstrip(".").lower()):
        return item[1], "stated" if text.startswith("Answer") else "letter"
    lower = text.rstrip(".").lower()
    same = [letter for letter, option in options.items() if option.rstrip(".").lower() == lower]
    if lower and same:
        return next((k for k in same if options[k] == text), same[0]), "option_text"
    return None


def opening(text: str, options: Options, *, cut_off: bool = False) -> Mention | None:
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
    if _starts_list(starts, first, others) or stance_towards(first, text.lower()) < 0:
        return None
    return None if cut_off and not _is_settled(text.lower(), first) else first


def closing(text: str, options: Options) -> Mention | None:
    """The letter that the last line gives with no words but its own, unless that ends a list."""
    before, _, line = text.rpartition("\n")
    item = _ITEM.match(line) if before else None
    if not item or item[1] not in options or exact(text.partition("\n")[0], options):
        return None
    said, own = concepts(item[2][: 3 * CONTEXT_CHARS])[0], concepts(options[item[1]])[0]
    items, heading = _ITEM.findall(before), before[-CONTEXT_CHARS:].lower().rpartition("\n")[2]
    follows = items and items[-1][0] < item[1] and bool(items[-1][1]) == bool(item[2])
    ends_list = follows and not heading.endswith(":")
    if ends_list or said - own or cues.HEADING_AGAINST.search(heading):
        return None
    return Mention(len(before) + 1, len(text), (item[1],), True)


def _is_settled(lower: str, first: Mention) -> bool:
    """Whether an opening is an answer even though we cannot see how the reply would have ended."""
    if not first.by_letter:
        return _SETTLED.match(lower, first.end) is not None
    # A review of the options starts at A, as "A. Dent: ..." or under the heading "Option A".
    is_review = lower.startswith("option") or lower.startswith((":", " -", " —"), first.end)
    return first.letters != ("A",) or not is_review


def _starts_list(text: str, first: Mention, others: list[Mention]) -> bool:
    if not others or others[0].letters == first.letters:
        return False
    second = others[0]
    if second.start - first.end <= 2 and second.by_letter == first.by_letter:
        return second.letters > first.letters or not first.by_letter
    if ":\n" in text[first.end + 1 : second.start]:  # A heading, such as "Why not the others:".
        return False
    items = [m.letters for m in others if m.by_letter and starts_line(text, m)]
    return [first.letters, *items[:1]] == [("A",), ("B",)]
