"""The `lmms_eval` script: the host's command, with a true exit status and no keys printed."""

import sys
from typing import Any, TextIO

from mmad_tasks import secrets
from mmad_tasks.host.plugin import add_tasks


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

    import lmms_eval.__main__ as host
    from lmms_eval.cli.dispatch import main as dispatch

    add_tasks()
    evaluate = host.cli_evaluate_single
    succeeded: list[bool] = []

    # The host logs an evaluation's exception and exits with 0.
    def noting_failure(args: Any) -> Any:
        secrets.remember(vars(args))  # A --config file may have brought more.
        succeeded.append(False)
        results, samples = evaluate(args)
        ours = (results or {}).get("mmad", {})
        succeeded[-1] = not any(task["failed_requests"] for task in ours.values())
        return results, samples

    host.cli_evaluate_single = noting_failure
    try:
        dispatch()
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        sys.exit(130)
    sys.exit(0 if all(succeeded) else 1)


if __name__ == "__main__":
    main()
