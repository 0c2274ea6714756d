"""A call that brought no reply: what kind of failure it is, and how long to try again."""

import math
import random
import re
import threading
from collections.abc import Callable
from dataclasses import dataclass
from time import monotonic
from typing import TypeVar

from mmad_tasks import secrets
from mmad_tasks.core.terminal import printable
from mmad_tasks.errors import log

T = TypeVar("T")
# Times retry_backoff_s. The host's five retries then outlast a rate limit's minute.
_STEPS, _JITTER = (1, 3, 9, 20, 28), 1.1
_PATIENCE_SECONDS = 70  # Unless the user's own waits add up to more.
_LONGEST_PAUSE = 300  # That a server may ask for once. A longer one is a quota.
_MOST_CHARACTERS = 1000  # Some servers quote the whole request.
_TOO_LARGE = re.compile(
    r"(?:body|payload|entity|image|request)[\w ]{0,24}"
    r"(?:too large|exceed\w* [\w ]{0,24}(?:size|bytes|MB))"
    r"|max\w* (?:bytes|body|request size)|request_too_large",
    re.IGNORECASE,
)


@dataclass
class Trouble(Exception):
    message: str
    status: int | None = None  # None if no usable answer came.
    parameter: str | None = None  # The one that the server blames.
    retry_after: float = 0

    def __str__(self) -> str:
        return printable(secrets.redact_error(self.message)[:_MOST_CHARACTERS])

    @property
    def advice(self) -> str:
        if self.status != 413 and not (self.status == 400 and _TOO_LARGE.search(self.message)):
            return ""
        return "Too large: set LMMS_IMAGE_ENCODE_FORMAT=JPEG, or a lower MMAD_MAX_PIXELS. "

    @property
    def may_pass(self) -> bool:
        if self.status == 429:
            return "insufficient_quota" not in self.message
        return self.status is None or self.status in (408, 409) or self.status >= 500


class Retrying:
    """Shared by all requests, so that an outage is waited out once and not by each in turn."""

    def __init__(self, max_retries: int, backoff: float) -> None:
        self._waits = [backoff * _STEPS[min(n, len(_STEPS) - 1)] for n in range(max_retries)]
        self._answers = 0
        self._down_at = -1  # The count of answers when a request last waited in vain.
        self._said_at = -math.inf

    def call(self, work: Callable[[], T], stopping: threading.Event) -> T:
        retries, waited, answers = 0, 0.0, self._answers
        while True:
            start = monotonic()
            try:
                result = work()
            except Trouble as trouble:
                if not trouble.may_pass or not self._waits or self._down_at == self._answers:
                    raise
                others_got_through, answers = self._answers > answers, self._answers
                if trouble.status == 429 and others_got_through:  # Its turn will come.
                    retries, waited = min(retries, len(self._waits) // 2), 0
                elif retries and not others_got_through:  # As when the server hangs.
                    waited += monotonic() - start
                if (wait := self._next_wait(retries, waited, trouble)) is None:
                    if not others_got_through:
                        self._down_at = answers
                    raise
                retries, waited = retries + 1, waited + wait
                if stopping.wait(wait):
                    raise
            else:
                self._answers += 1
                return result

    def _next_wait(self, retries: int, waited: float, trouble: Trouble) -> float | None:
        left = max(_PATIENCE_SECONDS, _JITTER * sum(self._waits)) - waited
        if not waited and trouble.retry_after <= _LONGEST_PAUSE:
            left = max(left, trouble.retry_after + 1)
        if retries == len(self._waits) or left <= trouble.retry_after:
            return None
        wait = min(
            left, max(self._waits[retries] * random.uniform(1, _JITTER), trouble.retry_after)
        )
        if wait >= 5 and monotonic() > self._said_at + _PATIENCE_SECONDS:
            self._said_at = monotonic()
            log.info("Waiting for the server, which said: %s", trouble)
        return wait
