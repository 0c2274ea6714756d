"""Keeping API keys out of what we print and store."""

import os
import re
import sys
from collections.abc import Iterator, Mapping
from typing import Any

HIDDEN = "[REDACTED]"

_NAME = r"(?:api[_-]?key|access_key|(?<![a-z])token|(?<![a-z])secret|password|authorization)"
_SECRET_NAME = re.compile(rf"{_NAME}$", re.IGNORECASE)
_SECRET_IN_TEXT = re.compile(
    rf"""(?P<before>
            (?:{_NAME}|[?&]key)(?:=['"]?|['"]:\ ?['"])(?:Bearer\ )?  # api_key=..., 'token': '...'
          | ://[^\s:/@]{{1,99}}:(?=[^\s/@]{{1,999}}@)                # https://user:...@host
        )(?P<secret>(?!\[REDACTED\])[^\s,&@'"()}}]+)""",
    re.IGNORECASE | re.VERBOSE,
)
# In a command's arguments, a key has any character but a comma.
_SECRET_ARGUMENT = re.compile(rf"(?:^|[,=]){_NAME}=([^,]+)", re.IGNORECASE)
_known: set[str] = set()


def remember(*sources: Any) -> None:
    """Note the keys in these arguments and in the environment, to hide them wherever they recur."""
    found = [*_secrets_in(sources), *_secrets_in(os.environ)]
    _known.update(key for key in (x.strip(" \t\r\n'\"") for x in found) if len(key) >= 8)


def without_known_keys(text: str, even_words: bool = False) -> str:
    """A placeholder such as "anything" may be a word of a reply, which must not change."""
    keys = (key for key in _known if even_words or len(key) >= 16 or not key.isalpha())
    for key in sorted(keys, key=len, reverse=True):
        text = text.replace(key, HIDDEN)
        # The host shortens a server's error message, which may cut a quoted key in two.
        start = text.rfind(key[:12])
        if start >= 0 and key.startswith(text[start:].rstrip()):
            text = text[:start] + HIDDEN
    return text


def redact(value: Any) -> Any:
    """Text, or arguments of any nesting, with every key hidden."""
    if isinstance(value, str):
        return _SECRET_IN_TEXT.sub(rf"\g<before>{HIDDEN}", without_known_keys(value))
    if isinstance(value, Mapping):
        return {name: HIDDEN if is_secret(name) else redact(item) for name, item in value.items()}
    return list(map(redact, value)) if isinstance(value, list | tuple) else value


def redact_error(message: str) -> str:
    return redact(without_known_keys(message, even_words=True))


def hide_in_output() -> None:
    """For the rest of the process. The streams stay the same objects, since loggers keep them."""
    for stream in (sys.stdout, sys.stderr):
        stream.write = lambda text, write=stream.write: write(redact(text))  # type: ignore[method-assign, misc]


def is_secret(name: Any) -> bool:
    return _SECRET_NAME.search(str(name)) is not None


def _secrets_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield from (match["secret"] for match in _SECRET_IN_TEXT.finditer(value))
        yield from _SECRET_ARGUMENT.findall(value)
    elif isinstance(value, Mapping):
        for name, item in value.items():
            yield from [str(item)] if is_secret(name) else _secrets_in(item)
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _secrets_in(item)
