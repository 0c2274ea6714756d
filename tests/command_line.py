"""The `mmad` command in this process, with what it prints."""

import io
import json
import os
from contextlib import redirect_stderr, redirect_stdout
from typing import NamedTuple
from unittest.mock import patch

from mmad_tasks.command.main import main
from mmad_tasks.errors import log


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


def mmad(*arguments):
    out, err = io.StringIO(), io.StringIO()
    # A handler keeps the stream that it was made with, so each call needs a new one.
    fresh_log = patch.multiple(log, handlers=[], propagate=True)
    with redirect_stdout(out), redirect_stderr(err), fresh_log, patch.dict(os.environ):
        status = main(list(map(str, arguments)))
    return Outcome(status, out.getvalue(), err.getvalue())


def mmad_json(*arguments):
    """The one object that `--json` prints, which must be strict JSON."""
    outcome = mmad(*arguments, "--json")
    assert outcome.status == 0, outcome.err
    assert "NaN" not in outcome.out
    return json.loads(outcome.out)
