"""Judge from the words around each mention whether the reply is for or against that option."""

import re
from functools import cached_property

from mmad_tasks.questions.matching import cues
from mmad_tasks.questions.matching.cues import Stance
from mmad_tasks.questions.matching.mentions import Mention, find_mentions, meant_letter
from mmad_tasks.questions.matching.plain_text import Options, around, pattern, sentences

_BULLET = re.compile(r"(?:[-•+>] ?|\d+[.)] )?")
_PROSE = re.compile(r"(?:option )?\w \w")  # "Option B describes a stain" is no item of a list.
# Noise holds lone letters too. It has no common word, and is all small letters or twice jumbled.
_NOISE = pattern(r"""
    (?s)(?!.*(?:\b(?i:is|are|it|of|and|or|to|so|not|the\w*|option|cho\w+|pick|guess|letter|answer
    |maybe|think|say|[a-z]{4,}ly)\b|[一-鿿]))(?:[a-z ]{4,}$
    |(?:.*?(?:[a-z][A-Z]|[A-Z]{2}[a-z]|[A-Za-z]\d|\d[A-Za-z]|[@^~\\]|[^\w\s'".(-]\w
    |\w[&|<>+=\[/;])){2})
""")


def starts_line(text: str, mention: Mention) -> bool:
    """Whether nothing but a bullet precedes the mention on its line."""
    behind = text[max(mention.start - 8, 0) : mention.start].rpartition("\n")[2]
    return _BULLET.fullmatch(behind) is not None


def stance_towards(mention: Mention, lower: str) -> Stance:
    behind, ahead = around(lower, mention.start, mention.end)
    sentence = behind + ("#" if mention.by_letter else "*") + ahead
    return next((stance for cue, stance in cues.STANCES if cue.search(sentence)), Stance.NEUTRAL)


def _item_stance(rest: str) -> Stance:
    """The stance of the remark after an item of a list."""
    if rest.count("\n") > 1:  # The remark may have its own line, before the next item.
        rest = rest.lstrip(" .)\n")
    remark = around(rest.lstrip(" .)"), 0, 0)[1]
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
        if any(m.by_letter or lower[m.start].isdigit() for m in found) and _NOISE.match(self.text):
            return {}
        found = [m for m in found if m.by_letter or not cues.OF_THE_REFERENCE.search(self._lead(m))]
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
        lower, lead = self.lower, self._lead(last)
        if lower[last.end :].strip(".)!") or cues.HEADING_AGAINST.search(lead):
            return False
        if not starts_line(lower, last):
            return not lead or lead.endswith((", ", ": ", "- ", "— "))
        is_repeat = any(set(last.letters) <= set(m.letters) for m in earlier)
        return is_repeat or not (earlier and starts_line(lower, earlier[0]))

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
        for mention, stance in self.mentions.items():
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
        is_long = self.lower.count(" ", mention.start, mention.end) >= 4
        is_subject = bool(mention.by_letter or is_long or cues.SUBJECT.search(lead))
        if starts_line(self.lower, mention):
            is_subject = lead.endswith((" is:", " be:", " as:"))
        is_led = is_subject and lead and not cues.TENTATIVE.search(lead)
        return bool(is_led) or self.mentions[mention] >= Stance.CONCLUDED

    @cached_property
    def _standing(self) -> dict[Mention, Stance]:
        return {m: s for m, s in self.mentions.items() if s >= 0 and set(m.letters) - self.rejected}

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
        return self._unless_left(named[0], by_letter)

    def set_apart(self) -> Mention | None:
        """The one letter with a line to itself, unless it is put there to be weighed."""
        lower, letters = self.lower, (m for m in self.mentions if m.by_letter)
        items = [m for m in letters if starts_line(lower, m) and not _PROSE.match(lower, m.start)]
        if len(items) != 1 or items[0] not in self._candidates:
            return None
        lead = around(lower, start := max(lower.rfind("\n", 0, items[0].start), 0), start)[0]
        is_weighed = cues.TENTATIVE.search(lead) or cues.HEADING_AGAINST.search(lead)
        is_alone = lower.startswith(("\n", ".\n"), items[0].end)
        return self._unless_left(items[0], True) if is_alone and not is_weighed else None

    def _unless_left(self, given: Mention, by_letter: bool) -> Mention | None:
        last = len(self.lower) - len(sentences(self.lower)[-1])
        for other, stance in self._candidates.items():
            if stance and other.letters != given.letters and other.by_letter >= by_letter:
                lead, is_last = self._lead(other), other.end > last
                is_final = stance == Stance.CONCLUDED and (is_last or cues.CONCLUSION.match(lead))
                if is_final or cues.CONTRAST.search(lead) or stance == Stance.DECLARED:
                    return None
        return given if self.letter(given) else None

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
        return named[0] if is_first else None

    def quoted(self) -> Mention | None:
        """The last option that is quoted with support, or else the only one quoted."""
        quotes = [(s, m) for m, s in self._candidates.items() if not m.by_letter or m.letters[1:]]
        is_only = len({self.letter(mention) for _, mention in quotes}) == 1
        return max(quotes)[1] if quotes and (max(quotes)[0] or is_only) else None
