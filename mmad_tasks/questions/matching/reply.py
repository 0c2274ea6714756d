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

_STATED_LETTER = re.compile(r"""(?i)(?:option )?\(?([a-z])(?:[)\]"'.,:;!]\B|$| - \D| because)""")
_CHOSEN_LETTER = pattern(r"""
    (?m)(?:^|\b(?i:it is|it's|option|(?:is|be|as)(?= \()) )\(?([A-HJ-PR-Z])(?:[).:]\B|$| because)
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
        self.text, self.survey = text, Survey(text, options)
        self.is_withdrawn = cut_off and TAKEN_BACK.search(text.lower()) is not None

    def is_empty(self) -> bool:
        has_text = any(map(str.isalnum, self.text.replace("Answer:", "")))
        return not self.options or not (has_text or self.stated_letters or self.cut_off)

    def corrected(self) -> str | None:
        text, is_firm = after_correction(self.text)
        if not text:
            return None
        tail = Survey(text, self.options)
        if self.cut_off:  # Only an option that comes straight after counts: "Wait, no: C."
            has_answer = self.stated_letters or self._opening or self.survey.declared()
            change = layout.opening(text, self.options, cut_off=True)
            return tail.letter(change) if is_firm and has_answer else None
        change = layout.closing(text, self.options) or tail.favoured()
        change = change or layout.opening(text, self.options)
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
            is_foreign = self.stated_letters[0] not in self.options
            return is_foreign and not (self._choice and self._choice.by_letter)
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
        is_last_word = quoted and (survey.letters or self._concluded(self._left) in (None, quoted))
        return quoted if is_last_word else None

    def last_standing(self) -> str | None:
        # A "yes" or "no" that is denied says little: "I cannot say yes".
        mentions = self.survey.mentions
        is_telling = not yes_no.yes_and_no(self.options) or any(m.by_letter for m in mentions)
        return min(self._left) if is_telling and len(self._left) == 1 else None

    def yes_or_no(self) -> str | None:
        if not (pair := yes_no.yes_and_no(self.options)):
            return None
        letter = self._concluded(self.options) or closest.described(self._own_words, self.options)
        return letter if letter in pair else None

    def closest(self) -> str | None:
        return self._concluded(self._left) or closest.described(self._own_words, self._left)

    def is_refusal(self) -> bool:
        return any(cue.search(self.text.lower()) for cue in (cues.REFUSAL, cues.APOLOGY))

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
        other = _STATED_LETTER.match(said)
        return (other[1].upper(),) if other and self._is_foreign(other[1].upper()) else ()

    def _is_foreign(self, letter: str) -> bool:
        """Whether it is neither an option's letter nor in an option's text, as in "Vitamin E"."""
        return letter not in re.findall(r"\w+", " ".join([*self.options, *self.options.values()]))

    def _concluded(self, options: Options) -> str | None:
        """The option closest to the reply's stated answer or, failing that, its last conclusion."""
        text = self._own_words
        said = next((said for _, said in statements(text)), "")
        last = next((s for s in sentences(text)[::-1] if cues.CONCLUSION.search(s.lower())), "")
        return closest.described(said, options) or closest.described(last, options)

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
        return self._placed_letter or self.survey.headline(by_letter=True) or self.survey.favoured()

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
