"""This process: its place among several, and the signals that stop it."""

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_STOPPING = b"\nmmad: Stopping once the replies under way are saved. Repeat to stop at once.\n"


def is_first_rank() -> bool:
    return int(os.environ.get("RANK", 0)) == 0


@contextmanager
def holding_signals() -> Iterator[list[int]]:
    """Ctrl-C and SIGTERM take effect when the block ends, so that it can save what has arrived.

    A second signal acts at once. Yields a list that holds the signal, once one has come.
    """
    caught: list[int] = []
    previous: dict[int, Any] = {}

    def release() -> None:
        while previous:
            signal.signal(*previous.popitem())

    def hold(number: int, _: object) -> None:
        if caught:
            caught.clear()
            release()
            signal.raise_signal(number)
        else:
            caught.append(number)
            # Not through the log, whose stream the signal may have interrupted.
            os.write(2, _STOPPING)

    if threading.current_thread() is threading.main_thread():
        for number in (signal.SIGINT, signal.SIGTERM):
            if signal.getsignal(number) not in (signal.SIG_IGN, None):
                previous[number] = signal.signal(number, hold)
    try:
        yield caught
    finally:
        release()
        if caught:
            signal.raise_signal(caught[0])
