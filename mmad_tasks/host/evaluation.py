"""The one place where we step into an evaluation. Without a task of ours, it changes nothing."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lmms_eval import evaluator
from lmms_eval.api.instance import GenerationResult, Instance
from lmms_eval.caching.response_cache import ResponseCache
from lmms_eval.evaluator_utils import get_task_list

from mmad_tasks import secrets
from mmad_tasks.errors import MMADError, log, show_notices
from mmad_tasks.host import backends, model_identity
from mmad_tasks.evaluation.asking import Asker
from mmad_tasks.workarounds.call_stack import clear_errors, host_frame
from mmad_tasks.evaluation.saved_replies import Journal
from mmad_tasks.host.reply import Reply
from mmad_tasks.host.results import add_results, announce

if TYPE_CHECKING:
    from mmad_tasks.host.task import MMADTask

# What must be equal for saved replies to be reused, beside the model and the choice of items.
_SAME_RUN = ("signature", "interleaved", "generation")


@functools.cache
def install() -> None:
    """Called when a task of ours loads, since the entry point loads before `evaluate` exists."""
    show_notices()
    if not _is_first_rank():
        log.setLevel("WARNING")
    evaluator.evaluate = functools.partial(_evaluate, evaluator.evaluate)
    ResponseCache.create = staticmethod(functools.partial(_create_cache, ResponseCache.create))


def _create_cache(create: Callable[..., Any], *args: Any, **options: Any) -> Any:
    if _our_tasks(options.get("task_dict") or {}):  # The cache stores model_args, key and all.
        options["model_args"] = model_identity.public_arguments(options.get("model_args") or "")
    return create(*args, **options)


@clear_errors()
def _evaluate(
    evaluate: Callable[..., Any], lm: Any, task_dict: Any, *args: Any, **options: Any
) -> Any:
    tasks = _our_tasks(task_dict)
    if not tasks:
        return evaluate(lm, task_dict, *args, **options)

    # Only simple_evaluate is told the model's arguments and where results go.
    given = frame.f_locals if (frame := host_frame("simple_evaluate")) else {}
    model = model_identity.describe(lm, given.get("model"), given.get("model_args") or "")
    folder = _output_folder(given.get("evaluation_tracker"))
    if len({task.info.task for task in tasks}) < len(tasks):
        raise MMADError("An MMAD task is named twice, perhaps once by a group. Name it once.")
    if cli_args := options.get("cli_args"):
        cli_args.model_args = secrets.redact(cli_args.model_args)  # The host prints them last.
    for task in tasks:
        _check_protocol(task, options)
        backends.check_images(lm, max(map(task.plan.image_count, task.plan.items)))
        task.start(
            model,
            model_identity.box_family(model) if task.plan.protocol.asks == "boxes" else None,
            interleaved=not lm.is_simple,
            generation=backends.generation_in_effect(lm, task.config.generation_kwargs),
        )
    factors = model_identity.reply_factors(lm, model, is_object=given.get("model", lm) is lm)
    journals = _journals(tasks, folder, factors, options) if _is_first_rank() else {}

    router = _Router(tasks, Asker(lm, options.get("response_cache")), journals)
    results = evaluate(lm, task_dict, *args, **options | {"response_cache": router})
    if results is not None:  # As it is on every rank but the first.
        add_results(results, tasks, folder, given.get("datetime_str", ""))
        if not any(task["failed_requests"] for task in results["mmad"].values()):
            for journal in journals.values():
                journal.discard()  # The checkpoint behind a name may change before the next run.
        announce(results)
        if folder:
            _hide_keys_when_saving(given["evaluation_tracker"])
    return results


class _Router:
    """Takes the place of the host's response cache, through which every request passes."""

    def __init__(self, tasks: list[MMADTask], asker: Asker, journals: dict[str, Journal]) -> None:
        self.tasks, self.asker, self.journals = tasks, asker, journals

    def execute(self, lm: Any, request_type: str, requests: list[Instance]) -> list[Any]:
        names = [task.info.task for task in self.tasks]
        theirs = [request for request in requests if request.task_name not in names]
        ours = {}
        if len(theirs) < len(requests):
            ours = {task.info.task: self._ask(task) for task in self.tasks}
        outputs = iter(self._pass_on(lm, request_type, theirs) if theirs or not ours else [])
        results = []
        for request in requests:
            if request.task_name in ours:
                # A rank that the host dealt nothing gets a request whose reply is not used.
                reply = ours[request.task_name].get(request.doc_id, Reply())
                results.append(GenerationResult(reply, reply.tokens))
            else:
                results.append(next(outputs))
        return results

    def _pass_on(self, lm: Any, request_type: str, requests: list[Instance]) -> list[Any]:
        if self.asker.cache is not None:
            return self.asker.cache.execute(lm, request_type, requests)
        return getattr(lm, request_type)(requests)

    def _ask(self, task: MMADTask) -> dict[int, Reply]:
        try:
            return self.asker.ask_all(task, self.journals.get(task.info.task))
        finally:
            task.pictures.clear()


def _journals(
    tasks: list[MMADTask],
    folder: Path | None,
    factors: dict[str, Any] | None,
    options: dict[str, Any],
) -> dict[str, Journal]:
    if not folder:
        log.info("No --output_path: nothing will be kept, and an interrupted run will start over.")
        return {}
    if factors is None:
        log.info("The model's weights are in memory and may change, so this run cannot resume.")
        return {}
    # With the limit in it, a short trial cannot finish and discard a long run's replies.
    chosen = [float(options.get(name) or 0) for name in ("limit", "offset")]  # 20 is 20.0.
    shared = {"model": factors, "chosen": chosen}
    return {
        info.task: Journal(
            folder, info.task, shared | {name: vars(info)[name] for name in _SAME_RUN}
        )
        for info in (task.info for task in tasks)
    }


def _hide_keys_when_saving(tracker: Any) -> None:
    """The host hides `api_key` in its results file, but not a password in an address."""
    save = tracker.save_results_aggregated

    def save_hidden(results: dict[str, Any], *args: Any, **options: Any) -> None:
        results["config"] = secrets.redact(results["config"])
        save(results, *args, **options)

    tracker.save_results_aggregated = save_hidden


def _our_tasks(task_dict: Any) -> list[MMADTask]:
    from mmad_tasks.host.task import MMADTask

    tasks = (output.task for output in get_task_list(task_dict))
    return [task for task in tasks if isinstance(task, MMADTask)]


def _check_protocol(task: MMADTask, options: dict[str, Any]) -> None:
    """Refuse the host's flags that would change a prompt behind the signature's back."""
    refused = {
        "--num_fewshot": (task.config.num_fewshot, "choose a task such as mmad_2shot"),
        "--repeats": (task.config.repeats > 1, "run again with another MMAD_SEED"),
        "--system_instruction": (options.get("system_instruction"), "the prompt is fixed"),
        "--apply_chat_template": (options.get("apply_chat_template"), "back ends apply their own"),
    }
    for flag, (used, instead) in refused.items():
        if used:
            raise MMADError(f"{task.info.task} does not take {flag}: {instead}.")
    limit = task.config.generation_kwargs["max_new_tokens"]
    if type(limit) is not int or limit < 1:
        raise MMADError(f"max_new_tokens must be a whole number from 1, not {limit!r}.")


def _output_folder(tracker: Any) -> Path | None:
    """Where the host will write this model's results."""
    if not (tracker and tracker.output_path):
        return None
    return Path(str(tracker.output_path), tracker.general_config_tracker.model_name_sanitized or "")


def _is_first_rank() -> bool:
    return int(os.environ.get("RANK", 0)) == 0
