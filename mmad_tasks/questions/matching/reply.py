"""What each rule looks for in a reply. A rule may assume that those before it found nothing."""

import re
from functools import cached_property

from mmad_tasks.questions.matching import closest, cues, layout, yes_no
from mmad_tasks.questions.matching.mentions import Mention, find_mentions, meant_letter
from mmad_tasks.questions.matching.plain_text import Options, around, pattern, sentences
from mmad_tasks.questions.matching.statements import TAKEN_BACK, after_correction, statements
from mmad_tasks.questions.matching.survey import Survey

# Statements are sought everywhere. The slower rules read this much of each end of a reply.
_END_CHARS = 8000

_LOOP = re.compile(r"(?i)([a-z]{2,9})(?: \1){3,}\W*")  # "no no no no" says nothing.
_CHOSEN_LETTER = pattern(r"""
    (?m)(?:^|\b(?i:it is|it's|option|(?:is|be|as)(?= \()) )\(?([A-HJ-PR-Z])
    (?:[)\]"'.,:]\B|$| because)
""")


class Reply:
    """A reply in plain text. After a statement of the answer, only the rest of it is read."""

    def __init__(self, text: str, options: Options, cut_off: bool) -> None:
        self.options, self.cut_off = options, cut_off
        self.stated_letters: tuple[str, ...] = ()
        for start, said in statements(text, unconditional=cut_off):
            if letters := self._letters_of(said):
                self.stated_letters, text = letters, text[start:]
                break
        if len(text) > 2 * _END_CHARS:
            text = f"{text[:_END_CHARS]}\n{text[-_END_CHARS:]}"
        self.is_blank = not any(map(str.isalnum, text.replace("Answer:", "")))
        self.text = "" if _LOOP.fullmatch(text) else text
        self.survey = Survey(self.text, options)
        self.is_withdrawn = cut_off and TAKEN_BACK.search(text.lower()) is not None

    def is_empty(self) -> bool:
        return not self.options or (self.is_blank and not self.stated_letters and not self.cut_off)

    def corrected(self) -> str | None:
        text, is_firm = after_correction(self.text)
        if not text:
            return None
        tail = Survey(text, self.options)
        opening = layout.opening(text, self.options, cut_off=self.cut_off)
        if self.cut_off:  # Only an option that comes straight after counts: "Wait, no: C."
            return tail.letter(opening) if is_firm else None
        change = tail.favoured() or opening
        if not change and len(sentences(text)) == 1:  # A longer tail may only double-check.
            change = tail.only_letter() or tail.quoted()
        # Mild words such as "on closer inspection" more often explain an answer than change it.
        is_settled = len(self.stated_letters) == 1 or self._placed_letter
        if is_settled and not is_firm and not (change and change.by_letter):
            return None
        return tail.letter(change) or yes_no.answer(text, self.options)

    def stated(self) -> str | None:
        if self.is_withdrawn:
            return None
        if len(self.stated_letters) == 1:
            return self.stated_letters[0] if self.stated_letters[0] in self.options else None
        return self.survey.letter(self.survey.declared()) if self.is_unfinished() else None

    def is_not_offered(self) -> bool:
        if self.stated_letters:
            return self.stated_letters[0] not in self.options
        chosen = [] if self._placed_letter else _CHOSEN_LETTER.findall(self.text)
        return any(map(self._is_foreign, chosen)) and not self.survey.letters

    def is_unfinished(self) -> bool:
        return self.is_withdrawn or (self.cut_off and not self._opening)

    def letter(self) -> str | None:
        mention = self._choice or self.survey.only_letter()
        return self.survey.letter(mention) if mention and mention.by_letter else None

    def option_text(self) -> str | None:
        survey = self.survey
        if placed := self._choice or self._opening or survey.headline(by_letter=False):
            return survey.letter(placed)
        quoted = survey.letter(survey.quoted())
        # An option that is quoted on the way yields to a conclusion in other words.
        return quoted if quoted and self._concluded() in (None, quoted) else None

    def last_standing(self) -> str | None:
        # A "yes" or "no" that is denied says little: "No, it does not."
        if yes_no.yes_and_no(self.options) and not any(m.by_letter for m in self.survey.mentions):
            return None
        return min(self._left) if len(self._left) == 1 else None

    def yes_or_no(self) -> str | None:
        is_asked = yes_no.yes_and_no(self.options)
        return closest.described(self._own_words, self.options) if is_asked else None

    def closest(self) -> str | None:
        return self._concluded() or closest.described(self._own_words, self._left)

    def is_refusal(self) -> bool:
        return "sorry" in self.text.lower() or cues.REFUSAL.search(self.text.lower()) is not None

    def _letters_of(self, said: str) -> tuple[str, ...]:
        """The options that the words after "the answer is" begin with."""
        if found := layout.exact(said, self.options):
            return (found[0],)
        mentions = find_mentions(said, self.options)
        if mentions and not said[: mentions[0].start].strip("( "):
            first = mentions[0]
            letter = meant_letter(first, said, self.options)
            return () if said.startswith("?", first.end) else (letter,) if letter else first.letters
        if letter := yes_no.opening(said, self.options):
            return (letter,)
        other = _CHOSEN_LETTER.match(said[:1].upper() + said[1:])
        return (other[1],) if other and self._is_foreign(other[1]) else ()

    def _is_foreign(self, letter: str) -> bool:
        """Whether it is neither an option's letter nor in an option's text, as in "Vitamin E"."""
        return letter not in re.findall(r"\w+", " ".join([*self.options, *self.options.values()]))

    def _concluded(self) -> str | None:
        """The option closest to the reply's last conclusion, or stated answer in other words."""
        parts = sentences(self._own_words.lower())
        last = next((s for s in parts[::-1] if "answer" in s or cues.CONCLUSION.search(s)), "")
        return closest.described(last, self._left)

    @cached_property
    def _opening(self) -> Mention | None:
        return layout.opening(self.text, self.options, cut_off=self.cut_off)

    @cached_property
    def _placed_letter(self) -> Mention | None:
        opening = self._opening if self._opening and self._opening.by_letter else None
        return layout.closing(self.text, self.options) or opening

    @cached_property
    def _choice(self) -> Mention | None:
        """The mention that the reply's layout or, failing that, its wording singles out."""
        if self.cut_off:
            return self._opening
        placed = self._placed_letter or self.survey.headline(by_letter=True)
        return placed or self.survey.set_apart() or self.survey.favoured()

    @cached_property
    def _left(self) -> Options:
        """The options that are not rejected, unless all are."""
        rejected = self.survey.rejected
        return {k: text for k, text in self.options.items() if k not in rejected} or self.options

    @cached_property
    def _own_words(self) -> str:
        """Among several letters, other words decide only after an echo of all the options."""
        if not self.survey.letters:
            return self.text
        is_echo = self.survey.letters >= set(self._left)
        end = max(m.end for m in self.survey.mentions if m.by_letter)
        return self.text[end + len(around(self.text, end, end)[1]) :] if is_echo else ""
