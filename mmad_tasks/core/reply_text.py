"""What both benchmarks do to a reply first: spot a failed request and set reasoning aside."""

import re

# What lmms-eval's back ends return in place of a reply. Each form keeps its bracket, colon or
# full wording, because a real reply may begin with "Error in the label".
_FAILURE = re.compile(
    r"""\s*(?:
        \[(?:LMMS_EVAL_[A-Z_]+ | SAFETY_BLOCKED | GENERATION_FAILED\] | ERROR\])
      | (?:API\ |[A-Z][A-Za-z]{1,30})?Error:\s | Error\ code:\ \d
      | Failed\ to\ (?:obtain|get|generate)\ (?:an?\ )?(?:answer|response)
      | can\ only\ concatenate\ str\b                              # async_openai, after a tool call
      | Batch\ failed\Z                                            # batch_gpt4
      | Can\ not\ infer\ the\ answer\.\Z                           # llava_onevision_moviechat
      | Video\ .*(?:can\ not\ load|generate\ failed),\ check\ the\ source\Z  # oryx, llava_vid
    )""",
    re.VERBOSE,
)

_TAG_NAME = r"(?:(?:seed:|mm:)?think|thinking|thought|reasoning|reason|analysis)"
_OPENERS = (
    rf"<{_TAG_NAME}>",
    r"◁think▷",  # Kimi
    r"\[THINK\]",  # Mistral
    r"<\|(?:begin_of_thought|START_THINKING)\|>",  # OpenThinker, Command A
    r"<\|channel\|>analysis",  # gpt-oss
    r"<\|channel>thought",  # Gemma
)
_CLOSERS = (
    rf"</{_TAG_NAME}>",
    r"◁/think▷",
    r"\[/THINK\]",
    r"<\|(?:end_of_thought|END_THINKING)\|>",
    r"<\|channel\|>final(?:<\|message\|>)?",
    r"<channel\|>",
    r"\[BEGIN FINAL RESPONSE\]",  # Apriel, which has no opener
)
# The lookahead lets the search skip ordinary text, which makes it several times quicker.
_DELIMITER = re.compile(
    rf"(?=[<\[◁])(?:{'|'.join(_OPENERS)}|(?P<closer>{'|'.join(_CLOSERS)}))", re.IGNORECASE
)
# What is left of gpt-oss's change of channel when special tokens are skipped in decoding.
_BARE_FINAL_CHANNEL = "assistantfinal"


def is_failure(reply: str | None) -> bool:
    """Whether this is what a back end returns in place of a reply when a request fails."""
    return reply is None or _FAILURE.match(reply) is not None


def has_reasoning(reply: str) -> bool:
    return _BARE_FINAL_CHANNEL in reply or _DELIMITER.search(reply) is not None


def without_reasoning(reply: str) -> tuple[str, bool]:
    """The text outside reasoning blocks, and whether the last block was left open."""
    reply = reply.rpartition(_BARE_FINAL_CHANNEL)[2]
    if "<" not in reply and "[" not in reply and "◁" not in reply:
        return reply, False
    kept: list[str] = []
    start, inside = 0, False
    for delimiter in _DELIMITER.finditer(reply):
        closing = delimiter["closer"] is not None
        if closing and not inside:
            kept.clear()  # The chat template opened the block, so all before was reasoning.
        elif not inside:
            kept.append(reply[start : delimiter.start()])
        start, inside = delimiter.end(), not closing
    if inside and reply.rstrip().endswith("</answer>"):  # It finished, but forgot to close.
        start, inside = max(reply.rfind("<answer>"), start), False
    if not inside:
        kept.append(reply[start:])
    return "\n".join(kept), inside
