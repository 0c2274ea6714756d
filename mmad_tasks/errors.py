"""What users are told: the one error, and notices."""

import logging
from functools import cache

log = logging.getLogger("mmad_tasks")


class MMADError(Exception):
    """Bad data or settings. The message names the cause and the fix, and needs no traceback."""


@cache
def notice_once(message: str) -> None:
    log.warning(message)


def show_notices() -> None:
    """Send our notices to standard error, unless the caller has routed them already."""
    if not log.handlers:
        handler = logging.StreamHandler()
        handler.setFormatter(logging.Formatter("mmad: %(message)s"))
        log.addHandler(handler)
        log.setLevel(logging.INFO)
        log.propagate = False
