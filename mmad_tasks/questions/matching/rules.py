"""The matching rules, in their order. docs/matching.md gives an example of each."""

from collections.abc import Callable
from dataclasses import dataclass

from mmad_tasks.core.reply_text import is_failure, without_reasoning
from mmad_tasks.questions.matching.layout import exact
from mmad_tasks.questions.matching.plain_text import Options, plain
from mmad_tasks.questions.matching.reply import Reply
from mmad_tasks.questions.matching.statements import NEXT_QUESTION


@dataclass(frozen=True)
class Match:
    """The letter read, or None for no answer, and the name of the rule that decided."""

    letter: str | None
    rule: str


# The first rule that applies decides. It gives a letter, or True if the reply has no answer.
_TABLE: tuple[tuple[str, Callable[[Reply], str | bool | None], str], ...] = (
    ("empty", Reply.is_empty, "No answer: empty"),
    ("corrected", Reply.corrected, "A correction of itself"),
    ("stated", Reply.stated, "A stated final answer"),
    ("cut_off", Reply.is_unfinished, "No answer: cut off"),
    ("not_offered", Reply.is_not_offered, "No answer: a letter that was not offered"),
    ("letter", Reply.letter, "An option's letter"),
    ("option_text", Reply.option_text, "An option's text"),
    ("elimination", Reply.last_standing, "The one option not ruled out"),
    ("yes_no", Reply.yes_or_no, "A yes or a no in other words"),
    ("closest", Reply.closest, "The option closest to its words"),
    ("ambiguous", lambda reply: bool(reply.survey.letters), "No answer: several letters"),
    ("refusal", Reply.is_refusal, "No answer: refused"),
    ("no_evidence", lambda _: True, "No answer: nothing points to an option"),
)
RULES = {"failed": "No answer: the request failed"} | {name: text for name, _, text in _TABLE}


def match_option(reply: str | None, options: Options, *, cut_off: bool = False) -> Match:
    """The option that a reply chose, given the options as shown, from capital letter to text.

    `cut_off` says that the reply reached the token limit. Then only a stated answer counts.
    """
    if reply is None or is_failure(reply):
        return Match(None, "failed")
    return read_option(reply, options, cut_off=cut_off)


def read_option(text: str, options: Options, *, cut_off: bool = False) -> Match:
    """As `match_option`, for a text known to be the model's, even if it begins with "Error:"."""
    if found := exact(text.strip(), options):
        return Match(*found)
    outside, unclosed = without_reasoning(text)
    cut_off = cut_off or unclosed
    # With nothing outside it, the model answered inside its reasoning block, or not at all.
    text = plain(outside) or ("" if cut_off else plain(text))
    first_part = NEXT_QUESTION.split(text, 1)[0]
    if first_part != text and (match := _first_rule(first_part, options, cut_off=True)).letter:
        return match
    return _first_rule(text, options, cut_off)


def _first_rule(text: str, options: Options, cut_off: bool) -> Match:
    if found := exact(text, options):
        return Match(*found)
    reply = Reply(text, options, cut_off)
    name, result = next((name, result) for name, rule, _ in _TABLE if (result := rule(reply)))
    return Match(result if isinstance(result, str) else None, name)
