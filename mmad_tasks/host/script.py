"""The `lmms_eval` script: the host's command, with a true exit status and no keys printed."""

import sys
from typing import Any, TextIO

from mmad_tasks import secrets
from mmad_tasks.evaluation.task_files import TASK_FOLDER
from mmad_tasks.workarounds.command_line import add_task_folder, noting_success


class _Redacting:
    """Stands in for standard output or error."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        return self._stream.write(secrets.redact(text))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def main() -> None:
    # First of all, since loggers keep the stream that they find when they are imported.
    secrets.remember(sys.argv)
    sys.stdout, sys.stderr = _Redacting(sys.stdout), _Redacting(sys.stderr)  # type: ignore[assignment]

    from lmms_eval.cli.dispatch import main as dispatch

    with noting_success(_is_finished) as succeeded:
        add_task_folder(TASK_FOLDER)
        try:
            dispatch()
        except KeyboardInterrupt:
            print("Interrupted.", file=sys.stderr)
            sys.exit(130)
    sys.exit(0 if all(succeeded) else 1)


def _is_finished(results: dict[str, Any] | None) -> bool:
    return not any(task["failed_requests"] for task in (results or {}).get("mmad", {}).values())


if __name__ == "__main__":
    main()
