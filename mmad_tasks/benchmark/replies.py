"""What both benchmarks do to a reply first: spot a failed request and set reasoning aside."""

import re

_FAILURE = re.compile(r"\s*(\[LMMS_EVAL_[A-Z_]+|\[SAFETY_BLOCKED|Error: )")
_REASONING_TAG = re.compile(r"<(/?)(?:think|thinking|reasoning)>", re.IGNORECASE)


def is_failure(reply: str | None) -> bool:
    """Whether this is what a back end returns in place of a reply when a request fails."""
    return reply is None or _FAILURE.match(reply) is not None


def without_reasoning(reply: str) -> tuple[str, bool]:
    """The text outside reasoning blocks, and whether the last block was left open."""
    kept: list[str] = []
    start, inside = 0, False
    for tag in _REASONING_TAG.finditer(reply):
        closing = bool(tag[1])
        if closing and not inside:
            kept.clear()  # The chat template opened the block, so all before was reasoning.
        elif not inside:
            kept.append(reply[start : tag.start()])
        start, inside = tag.end(), not closing
    if not inside:
        kept.append(reply[start:])
    return "\n".join(kept), inside
