"""Letting a model that reasons finish, without paying for one that merely loops.

A server must be told the limit before it writes. So requests start under the short limit, and a
reply that is cut off while reasoning is asked for again under the long one. From then on requests
start under the long limit, since a second attempt pays for the first one's tokens twice.
"""

import threading
import zlib
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from mmad_tasks.core.request import USAGE, Request, Response
from mmad_tasks.errors import notice_once

_TAIL = 2000  # Prose of this many characters shrinks to about half, and a loop to far less.
_MOST_GUESSES = 3


class Reasoning:
    def __init__(self) -> None:
        self._needs_room = False
        self._template_opens = False  # Replies close a block that they did not open.
        self._wrong_guesses = 0
        self._guessing = threading.Semaphore(_MOST_GUESSES)

    def finished(self, request: Request, ask: Callable[[int], Response]) -> Response:
        """`ask` takes a token limit."""
        if request.reasoning_limit == request.limit:
            return ask(request.limit)
        if self._needs_room:
            response = ask(request.reasoning_limit)
            if response.cut_off and not self._is_reasoning(response):
                self._needs_room = False
            return response

        first = ask(request.limit)
        self._template_opens |= "</think>" in first.reply and "<think>" not in first.reply
        if not first.cut_off or not (self._is_reasoning(first) or _may_be_reasoning(first)):
            return first
        if not self._is_reasoning(first):
            with self._guessing:  # The others wait to see what a few such guesses show.
                if not self._needs_room:
                    gave_up = self._wrong_guesses >= _MOST_GUESSES
                    return first if gave_up else self._again(first, request, ask)
        return self._again(first, request, ask)

    def _again(self, first: Response, request: Request, ask: Callable[[int], Response]) -> Response:
        second = ask(request.reasoning_limit)
        if self._is_reasoning(first) or second.reasons:
            self._needs_room = True
            notice_once(
                f"The model reasons, so its replies may have {request.reasoning_limit:,} tokens."
            )
        else:
            self._wrong_guesses += 1
            first, second = second, first
        spent: dict[str, Any] = {
            name: (getattr(first, name) or 0) + (getattr(second, name) or 0) for name in USAGE
        }
        return replace(second, **{name: total for name, total in spent.items() if total})

    def _is_reasoning(self, cut_off: Response) -> bool:
        """A server that hides reasoning gives no text for the tokens. A loop of spaces is long."""
        is_hidden = len(cut_off.reply) < 100 and not cut_off.reply.strip()
        return cut_off.reasons or is_hidden or self._template_opens


def _may_be_reasoning(cut_off: Response) -> bool:
    """Where the chat template opens the block, unfinished reasoning is plain prose."""
    return len(zlib.compress(cut_off.reply[-_TAIL:].encode())) > _TAIL / 5
