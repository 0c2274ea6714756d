"""Read which option a reply chose."""

from collections.abc import Mapping
from dataclasses import dataclass
from difflib import SequenceMatcher

from mmad_tasks.benchmark.replies import is_failure, without_reasoning

MATCHER_VERSION = 1


@dataclass(frozen=True)
class Match:
    """The letter read, or None for no answer, and the name of the rule that decided."""

    letter: str | None
    rule: str


def match_option(reply: str | None, options: Mapping[str, str], *, cut_off: bool = False) -> Match:
    """The option that a reply chose. `cut_off` says that it reached the token limit."""
    if reply is None or is_failure(reply):
        return Match(None, "failed")
    text, unclosed = without_reasoning(reply)
    text = text.strip().removeprefix("Answer:").strip()
    if text.partition(".")[0] in options:
        return Match(text.partition(".")[0], "letter")
    if cut_off or unclosed:
        return Match(None, "cut_off")
    if not text:
        return Match(None, "empty")
    closest = max(options, key=lambda k: SequenceMatcher(None, text[:200], options[k]).ratio())
    return Match(closest, "option_text" if text == options[closest] else "closest")
