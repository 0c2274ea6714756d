"""The host's command with a true exit status and no keys shown: the `lmms_eval` script, and any
other way of starting once it names a task of ours.
"""

import sys
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any

from mmad_tasks import secrets
from mmad_tasks.errors import MMADError, log, show_notices
from mmad_tasks.evaluation.processes import is_first_rank
from mmad_tasks.evaluation.task_files import TASK_FOLDER
from mmad_tasks.host.named_tasks import Named, named_tasks
from mmad_tasks.workarounds import command_line, command_run
from mmad_tasks.workarounds.internals import check_host


def main() -> None:
    named = named_tasks(sys.argv[1:])
    secrets.hide_in_output()
    _stop_at_faults(named)
    if named.only_ours and is_first_rank():
        show_notices()
        log.info("Loading lmms-eval and the model for %s.", ", ".join(named.ours))
    try:
        import lmms_eval.__main__  # noqa: F401
        from lmms_eval.cli.dispatch import main as dispatch

        command_line.add_task_folder(TASK_FOLDER)
        command_run.around_command(partial(_run, named))
        dispatch()
    except KeyboardInterrupt:
        _interrupted()


def adopt_command() -> None:
    """Called while the host's own command is still importing its modules."""
    named = named_tasks(sys.argv[1:])
    if named.ours or named.faults:
        secrets.hide_in_output()
        _stop_at_faults(named)
        command_run.around_command(partial(_run, named))


@command_run.silencing_the_launcher()
def _stop_at_faults(named: Named) -> None:
    if named.faults:
        sys.exit(f"mmad: error: {named.faults}")


@command_run.silencing_the_launcher()
def _run(named: Named, command: Callable[[], object]) -> None:
    try:
        if named.ours:
            check_host(command=True)
        with ExitStack() as patches:
            succeeded = patches.enter_context(command_run.noting_success(_is_finished))
            if named.ours:
                patches.enter_context(command_run.without_keys())
                patches.enter_context(command_run.naming_missing_packages())
                patches.enter_context(command_run.checking_files(succeeded))
            if named.only_ours:
                patches.enter_context(command_run.without_its_tasks(TASK_FOLDER))
            command()
    except MMADError as error:
        sys.exit(f"mmad: error: {error}")
    except KeyboardInterrupt:
        _interrupted()
    if not all(succeeded):
        sys.exit(1)


def _interrupted() -> None:
    print("Interrupted.", file=sys.stderr)
    sys.exit(130)


def _is_finished(results: dict[str, Any] | None) -> bool:
    return not any(task["failed_requests"] for task in (results or {}).get("mmad", {}).values())


if __name__ == "__main__":
    main()
