"""Patches that last for one run of the host's command."""

import argparse
import atexit
import json
import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial, wraps
from pathlib import Path
from types import ModuleType
from typing import Any
from unittest.mock import patch

import psutil
from more_itertools import always_iterable, ilen
from tqdm import tqdm

from mmad_tasks import secrets
from mmad_tasks.errors import log

_HOST = "lmms_eval.__main__"
_LAUNCHER = re.compile(r"python\S* (?:-m )?accelerate(?: |-|\.commands\.)launch ", re.IGNORECASE)


def around_command(run: Callable[[Callable[[], object]], None]) -> None:
    """Let `run` call the host's `cli_evaluate`. Our entry point loads before that is defined, so
    it cannot be patched, but a property of the module's class comes first anyway.
    """

    class Host(ModuleType):
        @property
        def cli_evaluate(self) -> Callable[..., None]:
            return lambda *x, **y: run(partial(vars(self)["cli_evaluate"], *x, **y))

    sys.modules[_HOST].__class__ = Host


@contextmanager
def _wrapped(owner: Any, name: str, wrapper: Callable[..., Any]) -> Iterator[None]:
    """`wrapper` is called in place of the function, and gets that as its first argument."""
    original = getattr(owner, name)
    with patch.object(
        owner, name, wraps(original, updated=())(lambda *x, **y: wrapper(original, *x, **y))
    ):
        yield


@contextmanager
def noting_success(is_success: Callable[[Any], bool]) -> Iterator[list[bool]]:
    """Yields whether each evaluation succeeded. The host logs an exception and exits with 0."""
    succeeded: list[bool] = []

    def noting(evaluate: Any, args: argparse.Namespace) -> Any:
        secrets.remember(vars(args))  # A --config file may have set variables.
        secrets.hide_in_output()  # Again, to come before W&B's copy of what is printed.
        place = len(succeeded)
        succeeded.append(False)
        results, samples = evaluate(args)
        succeeded[place] = is_success(results)
        return results, samples

    with _wrapped(sys.modules[_HOST], "cli_evaluate_single", noting):
        yield succeeded


@contextmanager
def without_keys() -> Iterator[None]:
    """W&B and SwanLab store the command line, a run name made of it, and the results' config."""
    host = sys.modules[_HOST]

    def parsing(parse: Any) -> Any:
        parsed = parse()
        sys.argv = secrets.redact(sys.argv)
        return parsed

    def naming(shorten: Any, name: str) -> str:
        return shorten(secrets.redact(name).replace(",", "_"))  # A comma would end the name.

    def evaluating(evaluate: Any, args: argparse.Namespace) -> Any:
        results, samples = evaluate(args)
        if results:
            results["config"] = secrets.redact(results["config"])
        return results, samples

    with (
        patch.object(sys, "argv", sys.argv),
        _wrapped(host, "parse_eval_args", parsing),
        _wrapped(host.utils, "sanitize_long_string", naming),
        _wrapped(host, "cli_evaluate_single", evaluating),
    ):
        yield


@contextmanager
def silencing_the_launcher() -> Iterator[None]:
    """When its one process fails, `accelerate launch` prints the command with any key in it.
    If it is told to stop first, it exits with 143 and prints nothing.
    """
    has_key = any(secrets.without_known_keys(x) != x for x in sys.argv)
    try:
        yield
    except BaseException as error:
        has_failed = not isinstance(error, SystemExit) or error.code
        if has_key and has_failed and "TORCHELASTIC_RUN_ID" not in os.environ:
            with suppress(psutil.Error):
                parent = psutil.Process(os.getppid())
                if _LAUNCHER.match(" ".join(Path(x).name for x in parent.cmdline())):
                    atexit.register(parent.terminate)
        raise


@contextmanager
def naming_missing_packages() -> Iterator[None]:
    """The host does not install what its back ends import, such as `decord` for Qwen's."""
    from lmms_eval import models

    def importing(get_model: Any, name: str, *args: Any, **options: Any) -> Any:
        try:
            return get_model(name, *args, **options)
        except ModuleNotFoundError as error:
            package = str(error.name).partition(".")[0]
            sys.exit(
                f"mmad: error: The back end {name} needs the package {package}. Install it, or "
                "use --model mmad_hf, which runs transformers' models without it."
            )

    with _wrapped(models, "get_model", importing):
        yield


@contextmanager
def checking_files(succeeded: list[bool]) -> Iterator[None]:
    """The host only logs that it could not write its results or a samples log, if it notices."""

    def check(tracker: Any, ending: str, is_whole: Callable[[Any], object]) -> None:
        if not tracker.output_path:
            return
        folder = Path(tracker.output_path, tracker.general_config_tracker.model_name_sanitized)
        path = folder / f"{getattr(tracker, 'date_id', '')}_{ending}"
        with suppress(OSError, ValueError), path.open("rb") as file:
            if is_whole(file):
                return
        succeeded.append(False)
        log.error(
            "error: Could not write all of %s. Is the disk full? The records files beside it are "
            "whole, and `mmad score` reads them.",
            path,
        )

    def results(save: Any, tracker: Any, *args: Any, **options: Any) -> None:
        # The host reads `--output_path 500` as a number, and then cannot save there.
        tracker.output_path = tracker.output_path and str(tracker.output_path)
        save(tracker, *args, **options)
        check(tracker, "results.json", json.load)

    def samples(save: Any, tracker: Any, task_name: str, samples: list[Any]) -> None:
        def has_every_line(file: Any) -> bool:
            return ilen(line for line in file if line.endswith(b"\n")) >= len(samples)

        save(tracker, task_name, samples)
        check(tracker, f"samples_{task_name}.jsonl", has_every_line)

    tracker = sys.modules[_HOST].EvaluationTracker
    with (
        _wrapped(tracker, "save_results_aggregated", results),
        _wrapped(tracker, "save_results_samples", samples),
    ):
        yield


@contextmanager
def without_its_tasks(our_folder: Path) -> Iterator[None]:
    """Skip the host's thousands of task files. Unless --verbosity is given, also skip its INFO
    lines, and its progress bars, which for our tasks count no work.
    """
    host = sys.modules[_HOST]
    quiet = not any(argument.startswith("--verb") for argument in sys.argv)

    def indexing(manager: Any, *args: Any, include_path: Any = None, **options: Any) -> Any:
        folders = [*always_iterable(include_path), str(our_folder)]  # The first one wins.
        return manager(*args, include_path=folders, include_defaults=False, **options)

    def parsing(parse: Any) -> Any:
        parser, args = parse()
        if quiet and args.verbosity == "INFO":
            args.verbosity = "WARNING"
            parser.set_defaults(verbosity="WARNING")  # Or it would overrule a --config file's.
        return parser, args

    with (
        _wrapped(host, "TaskManager", indexing),
        _wrapped(host, "parse_eval_args", parsing),
        hiding_bars(quiet),
    ):
        yield


@contextmanager
def hiding_bars(hidden: bool = True) -> Iterator[None]:
    from lmms_eval import evaluator
    from lmms_eval.api import task

    def bar(*args: Any, **options: Any) -> Any:
        options["disable"] = hidden or options.get("disable", False)
        return tqdm(*args, **options)

    with patch.object(evaluator, "tqdm", bar), patch.object(task, "tqdm", bar):
        yield
