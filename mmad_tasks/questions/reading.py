"""Reading a reply in the light of its question. Runs and rewards both come through here."""

from mmad_tasks.core.reply_text import without_reasoning
from mmad_tasks.questions.matching import Match, read_option, yes_no
from mmad_tasks.questions.matching.plain_text import Options, plain
from mmad_tasks.questions.normality import speaks_of_sound


def read_answer(reply: str, question: str, options: Options, cut_off: bool = False) -> Match:
    """The matcher takes "It looks fine" for No, as MMAD asks. To "Is it OK?", it means Yes."""
    match = read_option(reply, options, cut_off=cut_off)
    if match.rule == "yes_no" and speaks_of_sound(question):
        text = plain(without_reasoning(reply)[0]) or plain(reply)
        has_defect, pair = yes_no.reports_defect(text), yes_no.yes_and_no(options)
        if pair and has_defect is not None:
            return Match(pair[has_defect], match.rule)
    return match
