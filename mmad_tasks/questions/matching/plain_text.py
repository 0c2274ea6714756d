"""Turn a reply into plain text, and find its sentences."""

import re
import unicodedata
from collections.abc import Mapping

Options = Mapping[str, str]  # As shown to the model, from capital letter to text.

_ANSWER_MARKUP = re.compile(
    r"<(?:final[_ ]?)?answer>|<\|begin_of_box\|>|\\(?:boxed|fbox) ?\{",
    re.IGNORECASE,
)
_TAG = re.compile(r"<[|/]?[a-zA-Z][\w:|▁ =\"]{1,30}/?>|</?[bipsu]>|\[/?(?:INST|THINK)\]|◁/?think▷")
_LATEX = re.compile(r"\\(?:text[a-z]{0,2}|math[a-z]{2,3}|[()\[\],; ])")
_DECORATION = re.compile(r"~~[^~\n]{1,200}~~|[*`#${}\x00\u200b\ufeff]")
# Lowering "İ" would add a character, and positions must agree between the two cases.
_ASCII_FORMS = str.maketrans("‘’“”【】「」、。–İ", "''\"\"()(),.-I")

CONTEXT_CHARS = 160  # Bounds the work for each place that we look at.

_SENTENCE = re.compile(r"(?<=[.!?]) |\n|(?<=[^\x00-\x7f][.!?])")


def plain(reply: str) -> str:
    """The reply without markup, special tokens or spare white space.

    Markup that encloses an answer becomes a line that starts with "Answer:".
    """
    if not reply.isascii():
        # One character at a time, as NFKC sorts a run of combining marks in quadratic time.
        forms = {ord(char): unicodedata.normalize("NFKC", char) for char in set(reply)}
        forms = {code: form for code, form in forms.items() if len(form) <= 3}  # Some have 18.
        reply = reply.translate(forms).translate(_ASCII_FORMS)
    if "<" in reply or "\\" in reply or "[" in reply or "◁" in reply:
        reply = _ANSWER_MARKUP.sub("\nAnswer: ", reply).replace("\\n", "\n")
        reply = _LATEX.sub(" ", _TAG.sub("\n", reply))
    reply = _DECORATION.sub("", reply).replace("_", " ")
    lines = (" ".join(line.split()) for line in reply.splitlines())
    return "\n".join(filter(None, lines)).removeprefix("assistant\n")


def sentences(text: str) -> list[str]:
    return [sentence for sentence in _SENTENCE.split(text) if sentence]


def around(text: str, start: int, end: int) -> tuple[str, str]:
    """The nearby part of the sentence before a span, and that after it."""
    behind = _SENTENCE.split(text[max(start - CONTEXT_CHARS, 0) : start])[-1]
    return behind, _SENTENCE.split(text[end : end + CONTEXT_CHARS], 1)[0]


def pattern(source: str) -> re.Pattern[str]:
    """Compile a regex written over several lines. Unlike in re.VERBOSE, other spaces count."""
    return re.compile(re.sub(r"\n *", "", source))
