"""What the host's own functions know but do not pass on, read from the call stack."""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

from mmad_tasks.errors import MMADError


def host_frame(function: str) -> FrameType | None:
    """The running call of one of the host's functions, if there is one."""
    frame = inspect.currentframe()
    while frame:
        module = frame.f_globals.get("__name__", "")
        if frame.f_code.co_name == function and module.startswith("lmms_eval."):
            return frame
        frame = frame.f_back
    return None


@contextmanager
def clear_errors() -> Iterator[None]:
    """On the command line, end with the error's message. The host would print a traceback and
    exit with 0, but it lets SystemExit through. Python callers get the exception itself.
    """
    try:
        yield
    except MMADError as error:
        if host_frame("cli_evaluate"):
            raise SystemExit(f"mmad: error: {error}") from None
        raise
