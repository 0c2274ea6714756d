"""Judge from the words around each mention whether the reply is for or against that option."""

import re
from enum import IntEnum
from functools import cached_property

from mmad_tasks.questions.matching import cues
from mmad_tasks.questions.matching.mentions import Mention, find_mentions, meant_letter
from mmad_tasks.questions.matching.plain_text import Options, around, sentences
from mmad_tasks.questions.matching.statements import after_correction

_BULLET = re.compile(r"(?:[-•+>] ?|\d+[.)] )?")
_ASSERTED = (" is ", "'s ", " be ", " as ", " see ", " shows ", " has ", " with ")


class Stance(IntEnum):
    DENIED = -2  # "B is wrong"
    REJECTED = -1  # "Glare would not look like B"
    NEUTRAL = 0
    SUPPORTED = 1  # "B matches the image"
    CONCLUDED = 2  # "so B"
    DECLARED = 3  # "B is correct"


def starts_line(text: str, mention: Mention) -> bool:
    """Whether nothing but a bullet precedes the mention on its line."""
    behind = text[max(mention.start - 8, 0) : mention.start].rpartition("\n")[2]
    return _BULLET.fullmatch(behind) is not None


def stance_towards(mention: Mention, lower: str) -> Stance:
    behind, ahead = around(lower, mention.start, mention.end)
    is_cleared = cues.CLEARED_AHEAD.match(ahead) or cues.ABOUT_REFERENCE_BEHIND.search(behind)
    if is_cleared and not mention.by_letter:
        return Stance.REJECTED
    is_denied = cues.DENIED_AHEAD.match(ahead)
    # In "it is (C), which does not wash off", the negation is about something else.
    is_aside = mention.by_letter and not is_denied and behind.endswith(_ASSERTED)
    if cues.REJECTED_BEHIND.search(behind) or (cues.REJECTED_AHEAD.match(ahead) and not is_aside):
        if cues.EXCEPTED_BEHIND.search(behind):  # "All except A are wrong" rejects the others.
            return Stance.CONCLUDED
        is_outright = is_denied or cues.DENIED_BEHIND.search(behind) or cues.CONTRAST.match(behind)
        return Stance.DENIED if is_outright else Stance.REJECTED
    if cues.DECLARED_AHEAD.match(ahead):
        return Stance.DECLARED
    if cues.CONCEDED_BEHIND.match(behind):
        return Stance.REJECTED
    is_concluded = cues.CONCLUDED_BEHIND.search(behind) or cues.CONCLUDED_AHEAD.match(ahead)
    if is_concluded or cues.CONCLUSION.search(behind):
        return Stance.CONCLUDED
    is_supported = cues.SUPPORTED_BEHIND.search(behind) or cues.SUPPORTED_AHEAD.match(ahead)
    return Stance.SUPPORTED if is_supported else Stance.NEUTRAL


def _item_stance(rest: str) -> Stance:
    """The stance of the remark after an item of a list."""
    remark = rest.partition("\n")[0].strip(" .)")
    if not remark and rest.count("\n") > 1:  # The remark has its own line, before the next item.
        remark = rest.split("\n")[1]
    remark = around(remark, 0, 0)[1]
    if cues.REMARK_AGAINST.search(remark):
        return Stance.REJECTED
    return Stance.SUPPORTED if cues.REMARK_IN_FAVOUR.search(remark) else Stance.NEUTRAL


class Survey:
    """Every mention in a text, with the text's stance towards it. Worked out when first needed."""

    def __init__(self, text: str, options: Options) -> None:
        self.text, self.lower, self.options = text, text.lower(), options

    def letter(self, mention: Mention | None) -> str | None:
        return meant_letter(mention, self.text, self.options) if mention else None

    @cached_property
    def mentions(self) -> dict[Mention, Stance]:
        lower, found = self.lower, find_mentions(self.text, self.options)
        if any(m.by_letter for m in found) and cues.NOISE.match(self.text):
            found = []
        stances = {mention: stance_towards(mention, lower) for mention in found}
        items = [mention for mention in found if starts_line(lower, mention)]
        if len({item.letters for item in items}) > 1:
            for item, end in zip(items, [*(m.start for m in items[1:]), len(lower)], strict=True):
                stances[item] = stances[item] or _item_stance(lower[item.end : end])
        if found and self._is_last_word(*found[::-1]):
            stances[found[-1]] = stances[found[-1]] or Stance.CONCLUDED
        return stances

    def _is_last_word(self, last: Mention, *earlier: Mention) -> bool:
        """Whether the text ends with a mention on its own, other than as the end of a list."""
        lower = self.lower
        if lower[last.end :].strip(".)!") or cues.HEADING_AGAINST.search(self._lead(last)):
            return False
        if not starts_line(lower, last) and (behind := self._lead(last)):
            return behind.endswith((", ", ": ", "- ", "— "))
        if not earlier or any(set(last.letters) <= set(m.letters) for m in earlier):
            return True
        are_items = starts_line(lower, last) and starts_line(lower, earlier[0])
        return len(earlier[0].letters) > 1 or (last.start - earlier[0].end > 2 and not are_items)

    def _lead(self, mention: Mention) -> str:
        """The sentence up to a mention, which may have begun on the line before."""
        colon = self.lower.find(":\n", max(mention.start - 4, 0), mention.start)
        start = mention.start if colon < 0 else colon + 1
        return around(self.lower, start, start)[0]

    @cached_property
    def rejected(self) -> set[str]:
        """A rejection holds until the text speaks up for that option, and a choice until denied."""
        rejected: set[str] = set()
        chosen: dict[str, bool] = {}  # Whether by its letter. Then only the letter can deny it.
        named = set()
        for mention, stance in self.mentions.items():
            # What the reference has or lacks takes nothing from what was said of the query.
            is_again = stance < Stance.NEUTRAL and mention.letters in named
            if is_again and cues.ABOUT_REFERENCE_BEHIND.search(self._lead(mention)):
                continue
            named.add(mention.letters)
            for letter in mention.letters:
                takes_back = stance == Stance.DENIED and mention.by_letter >= chosen.get(letter, 0)
                if takes_back or (stance < Stance.NEUTRAL and letter not in chosen):
                    rejected.add(letter)
                elif len(mention.letters) == 1 and stance >= Stance.NEUTRAL:
                    if stance:
                        rejected.discard(letter)
                    if self._is_claim(mention):
                        chosen[letter] = chosen.get(letter) or mention.by_letter
        return rejected

    def _is_claim(self, mention: Mention) -> bool:
        """Whether a sentence leads up to the mention as its answer, and not as one to weigh."""
        lead = self._lead(mention)
        if self.mentions[mention] >= Stance.CONCLUDED or cues.TENTATIVE.search(lead):
            return self.mentions[mention] >= Stance.CONCLUDED
        if starts_line(self.lower, mention):
            return lead.endswith((" is:", " be:", " as:", " by:"))
        is_long = self.lower.count(" ", mention.start, mention.end) >= 4
        return bool(lead and (mention.by_letter or is_long or cues.SUBJECT.search(lead)))

    @cached_property
    def _standing(self) -> dict[Mention, Stance]:
        stances, rejected = self.mentions.items(), self.rejected
        return {m: s for m, s in stances if s >= Stance.NEUTRAL and set(m.letters) - rejected}

    @cached_property
    def _candidates(self) -> dict[Mention, Stance]:
        return {m: stance for m, stance in self._standing.items() if self.letter(m)}

    @cached_property
    def letters(self) -> set[str]:
        """The options that are named by letter and not rejected."""
        return {k for m in self._standing if m.by_letter for k in m.letters} - self.rejected

    def headline(self, *, by_letter: bool) -> Mention | None:
        """The one option that the opening sentence gives, unless the reply later turns from it."""
        parts = sentences(self.lower.replace(":\n", ": ", 1))
        named = [m for m in self._standing if m.start < len(parts[0]) and m.by_letter >= by_letter]
        if len({m.letters for m in named}) != 1 or not self._is_claim(named[0]):
            return None
        for other, stance in self._candidates.items():
            if stance and other.letters != named[0].letters and other.by_letter >= by_letter:
                lead, is_last = self._lead(other), other.end > len(self.lower) - len(parts[-1])
                is_final = stance == Stance.CONCLUDED and (is_last or cues.CONCLUSION.match(lead))
                turns = cues.CONTRAST.search(lead) or lead.startswith("the defect ")
                if is_final or turns or stance == Stance.DECLARED:
                    return None
        return named[0] if self.letter(named[0]) and not after_correction(self.text)[0] else None

    def declared(self) -> Mention | None:
        """The last letter that is said, with no "if", to be correct."""
        found = [m for m, s in self._candidates.items() if m.by_letter and s == Stance.DECLARED]
        said = {m: "".join(around(self.lower, m.start, m.end)) for m in found}
        return max((m for m in found if not cues.CONDITION.search(said[m])), default=None)

    def favoured(self) -> Mention | None:
        """The strongest claim: conclusion over support, letter over text, later over earlier."""
        claims = [
            (min(stance, Stance.CONCLUDED), mention.by_letter, stance, mention)
            for mention, stance in self._candidates.items()
            if stance >= (Stance.SUPPORTED if mention.by_letter else Stance.CONCLUDED)
        ]
        return max(claims)[-1] if claims else None

    def only_letter(self) -> Mention | None:
        """The one letter that is not rejected, or the first if the others come in a row."""
        named = [m for m in self._standing if m.by_letter]
        if len(self.letters) == 1:
            return named[0]._replace(letters=tuple(self.letters))
        is_first = len(named) == 2 and len(named[0].letters) == 1 < len(named[1].letters)
        return named[0] if is_first and "." in self.text[named[0].end : named[1].start] else None

    def quoted(self) -> Mention | None:
        """The last option that is quoted with support, or else the only one quoted."""
        quotes = [(s, m) for m, s in self._candidates.items() if not m.by_letter or m.letters[1:]]
        is_only = len({self.letter(mention) for _, mention in quotes}) == 1
        return max(quotes)[1] if quotes and (max(quotes)[0] or is_only) else None
