"""Our hook in the host's `evaluate`, which has none. Without a task of ours, nothing changes."""

import functools
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest.mock import patch

from lmms_eval import evaluator, evaluator_utils, utils
from lmms_eval.caching import response_cache

from mmad_tasks import secrets
from mmad_tasks.errors import MMADError
from mmad_tasks.workarounds.call_stack import clear_errors, host_frame

_SEEDS = {"random_seed": 0} | {f"{x}_random_seed": 1234 for x in ("numpy", "torch", "fewshot")}


@dataclass(frozen=True)
class HostCall:
    """One call of `evaluate`, with what only `simple_evaluate` was told."""

    lm: Any
    tasks: list[Any]  # Ours.
    all_tasks: list[Any]
    options: dict[str, Any]
    given: Mapping[str, Any]  # The variables of `simple_evaluate`, if that is the caller.
    _evaluate: Callable[..., Any]

    @property
    def output_folder(self) -> Path | None:
        """Where the host will write this model's results."""
        tracker = self.given.get("evaluation_tracker")
        if not (tracker and tracker.output_path):
            return None
        return Path(str(tracker.output_path), self.model_folder)

    @property
    def model_folder(self) -> str:
        tracker = self.given.get("evaluation_tracker")
        return (tracker and tracker.general_config_tracker.model_name_sanitized) or ""

    @property
    def cache_folder(self) -> Path | None:
        path = self.given.get("use_cache")
        return None if path is None else Path(path).parent if path.endswith(".db") else Path(path)

    @property
    def flags(self) -> dict[str, str]:
        """Those that decide a sampled reply or a model's rounding, unless they are the defaults."""
        seeds = ",".join(str(self.given.get(name, x)) for name, x in _SEEDS.items())
        flags = {
            "--seed": seeds if seeds != ",".join(map(str, _SEEDS.values())) else None,
            "--batch_size": size if str(size := self.given.get("batch_size")) != "1" else None,
            "--device": self.given.get("device"),
        }
        return {flag: str(value) for flag, value in flags.items() if value}

    def proceed(self, answer: Callable[[list[Any]], list[Any]]) -> Any:
        """Let the host evaluate. In place of the model, `answer` gets our tasks' requests."""
        if cli_args := self.options.get("cli_args"):
            cli_args.model_args = secrets.redact(cli_args.model_args)  # The host prints them last.
        names = {task.config.task for task in self.tasks}
        router = _Router(names, answer, self.options.get("response_cache"))
        # The host ends by deleting the back end's model, even if the object is the caller's.
        kept = dict(vars(self.lm)) if self.given.get("model", self.lm) is self.lm else {}
        try:
            with _limit_for_each(self.all_tasks, self.options.get("limit")) as (limit, counts):
                results = self._evaluate(
                    **self.options | {"response_cache": router, "limit": limit}
                )
        finally:
            vars(self.lm).update(kept | vars(self.lm))
        for name in counts if results else ():
            results["n-samples"][name]["effective"] = counts[name]
        if results is not None and self.output_folder:
            _hide_keys_when_saving(self.given["evaluation_tracker"])
        return results


@functools.cache
def install(task_type: type, evaluate_ours: Callable[[HostCall], Any]) -> None:
    """Called when a task of ours loads, since the entry point loads before `evaluate` exists.

    These two patches stay, because a task that has been loaded can be evaluated at any time.
    """
    evaluate, create = evaluator.evaluate, response_cache.ResponseCache.create

    def tasks_in(task_dict: Any) -> list[Any]:
        return [output.task for output in evaluator_utils.get_task_list(task_dict) if output.task]

    def ours_in(task_dict: Any) -> list[Any]:
        return [task for task in tasks_in(task_dict) if isinstance(task, task_type)]

    @functools.wraps(evaluate)
    @clear_errors()
    def with_ours(lm: Any, task_dict: Any, *args: Any, **options: Any) -> Any:
        proceed = functools.partial(evaluate, lm, task_dict, *args)
        if not (tasks := ours_in(task_dict)):
            return proceed(**options)
        if len({task.config.task for task in tasks}) < len(tasks):
            raise MMADError("An MMAD task is named twice, perhaps once by a group. Name it once.")
        given = frame.f_locals if (frame := host_frame("simple_evaluate")) else {}
        return evaluate_ours(HostCall(lm, tasks, tasks_in(task_dict), options, given, proceed))

    @functools.wraps(create)
    def without_keys(*args: Any, **options: Any) -> Any:
        if ours_in(options.get("task_dict") or {}):  # The cache stores model_args, key and all.
            options["model_args"] = public_arguments(options.get("model_args") or "")
        return create(*args, **options)

    evaluator.evaluate = with_ours
    response_cache.ResponseCache.create = staticmethod(without_keys)


def public_arguments(model_args: Any) -> dict[str, Any]:
    """The model's arguments with its keys hidden, here and wherever they recur."""
    secrets.remember(arguments := parsed(model_args))
    return secrets.redact(arguments)


def parsed(arguments: Any) -> dict[str, Any]:
    """The value of --model_args or --gen_kwargs, as the host reads it."""
    is_text = isinstance(arguments, str)
    return utils.simple_parse_args_string(arguments) if is_text else arguments or {}


@contextmanager
def _limit_for_each(tasks: list[Any], limit: Any) -> Iterator[tuple[Any, dict[str, int]]]:
    """The host turns a fractional --limit into a count once, by its first task. So it is given
    the largest count, and each task builds only its own share of requests.
    """
    counts: dict[str, int] = {}
    with ExitStack() as patches:
        for task in tasks if limit and 0 < limit < 1 else ():
            count = counts[task.config.task] = evaluator_utils.get_sample_size(task, limit)

            def build(_build: Any = task.build_all_requests, _n: int = count, **rest: Any) -> None:
                _build(**rest | {"limit": _n})

            patches.enter_context(patch.object(task, "build_all_requests", build))
        yield max(counts.values(), default=limit), counts


@dataclass
class _Router:
    """Takes the place of the host's response cache, through which every request passes."""

    names: set[str]
    answer: Callable[[list[Any]], list[Any]]
    cache: Any

    def execute(self, lm: Any, request_type: str, requests: list[Any]) -> list[Any]:
        ours = [request for request in requests if request.task_name in self.names]
        theirs = [request for request in requests if request.task_name not in self.names]
        our_outputs = iter(self.answer(ours) if ours else [])
        their_outputs = iter(self._pass_on(lm, request_type, theirs) if theirs or not ours else [])
        return [next(our_outputs if x.task_name in self.names else their_outputs) for x in requests]

    def _pass_on(self, lm: Any, request_type: str, requests: list[Any]) -> list[Any]:
        if self.cache is not None:
            return self.cache.execute(lm, request_type, requests)
        return getattr(lm, request_type)(requests)


def _hide_keys_when_saving(tracker: Any) -> None:
    """The host hides `api_key` in its results file, but not a password in an address."""
    save = tracker.save_results_aggregated

    def save_hidden(results: dict[str, Any], *args: Any, **options: Any) -> None:
        tracker.save_results_aggregated = save
        results["config"] = secrets.redact(results["config"])
        save(results, *args, **options)

    tracker.save_results_aggregated = save_hidden
