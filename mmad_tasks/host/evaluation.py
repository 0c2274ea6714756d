"""An evaluation with tasks of ours: from what the host knows to our flow, and back."""

import fnmatch
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from lmms_eval.api.instance import GenerationResult, Instance, TokenCounts
from platformdirs import user_state_path

from mmad_tasks.core.identity import Model
from mmad_tasks.errors import MMADError, log, notice_once, show_notices
from mmad_tasks.evaluation import flow
from mmad_tasks.evaluation.asker import Asker
from mmad_tasks.evaluation.processes import is_first_rank
from mmad_tasks.evaluation.saved_replies import Storage
from mmad_tasks.evaluation.task_files import parse_reasoning_tags
from mmad_tasks.host.results import add_results
from mmad_tasks.models import description
from mmad_tasks.models.choice import asker_for
from mmad_tasks.models.ranks import across_ranks
from mmad_tasks.runs.run import RunInfo
from mmad_tasks.runs.summary import overview
from mmad_tasks.workarounds.command_line import print_last
from mmad_tasks.workarounds.evaluate_hook import HostCall, parsed


def evaluate_ours(call: HostCall) -> Any:
    show_notices()
    notice_once.cache_clear()
    if not is_first_rank():
        log.setLevel("WARNING")
    _refuse_swallowed(parsed(call.given.get("gen_kwargs")))
    for task in call.tasks:
        _refuse_flags(task, call.options)
        task.selection = {}
    model, storage = call.tasks[0].caller or _from_host(call)
    outcomes: dict[str, flow.Outcome] = {}

    def answer(instances: list[Instance]) -> list[GenerationResult]:
        """The host calls this once it has applied --limit, and has started its processes."""
        given = {name for task in call.tasks for name in task.given}
        asker = across_ranks(asker_for(call.lm, parsed(call.given.get("model_args")), given))
        tasks = [(task.plan, _described(task, model, asker, call)) for task in call.tasks]
        for task, outcome in zip(call.tasks, flow.evaluate(tasks, asker, storage), strict=True):
            outcomes[task.config.task], task.run = outcome, outcome.run
        return [_handed_back(instance, outcomes[instance.task_name]) for instance in instances]

    results = call.proceed(answer)
    if results is not None:  # As it is on every rank but the first.
        resumable = storage.weights != "in memory" and storage.resume is None
        add_results(results, outcomes, resumable)
        names = _as_typed(list(outcomes), call)
        texts = [results["mmad"][name]["summary"] for name in names]
        texts += [overview([outcomes[name].run for name in names])] if len(names) > 1 else []
        print_last(results, "".join(f"\n{text}\n" for text in texts))
    return results


def _from_host(call: HostCall) -> tuple[Model, Storage]:
    backend = call.given.get("model", call.lm)
    model = description.describe(call.lm, backend, call.given.get("model_args") or "")
    return model, Storage(
        folder=call.output_folder or _default_folder(call),
        stamp=call.given.get("datetime_str", ""),
        cache=call.cache_folder,
        weights=description.weights_of(call.lm, model, is_object=backend is call.lm),
    )


def _default_folder(call: HostCall) -> Path | None:
    """A command's replies cost time or money, so they are kept even if it names no folder."""
    if not call.options.get("cli_args"):
        return None
    folder = user_state_path("mmad_tasks", appauthor=False) / call.model_folder
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
    if not os.access(folder, os.W_OK):  # As in a container with a read-only home.
        return None
    log.info("No --output_path, so the replies are kept in %s", folder)
    return folder


def _described(task: Any, model: Model, asker: Asker, call: HostCall) -> RunInfo:
    system = call.options.get("system_instruction") or task.plan.protocol.system
    return task.plan.describe(
        task=task.config.task,
        version=str(task.VERSION),
        model=model,
        generation=task.generation,
        given_generation={name: x for name, x in task.generation.items() if name in task.given},
        flags=call.flags,
        system=system,
        system_turn=asker.takes_system or not system,
        interleaved=asker.interleaves,
        reasoning_tags=parse_reasoning_tags(task.config.task, task.config.reasoning_tags),
        **task.selection,
        **_image_encoding(),
    )


def _as_typed(names: list[str], call: HostCall) -> list[str]:
    """In the order of --tasks, which the host sorts and then reverses. A group's come last."""
    typed = getattr(call.options.get("cli_args"), "tasks", "").split(",")
    typed += [name for name in call.given.get("tasks", ()) if isinstance(name, str)]
    return list(dict.fromkeys([x for name in typed for x in fnmatch.filter(names, name)] + names))


def _image_encoding() -> dict[str, str]:
    encoding = os.environ.get("LMMS_IMAGE_ENCODE_FORMAT", "PNG").upper()
    quality = os.environ.get("LMMS_IMAGE_JPEG_QUALITY", "")
    return {} if encoding == "PNG" else {"encoding": encoding, "encoding_quality": quality}


def _handed_back(instance: Instance, outcome: flow.Outcome) -> GenerationResult:
    """The reply and the prompt, which the host only logs."""
    run, place = outcome.run, instance.doc_id - outcome.run.info.offset
    if not 0 <= place < len(run.records):  # A rank that was dealt nothing gets a filler.
        return GenerationResult("")
    record, request = run.records[place], outcome.requests[place]
    instance.arguments = (request.text, *instance.arguments[1:])
    counts = TokenCounts(record.input_tokens, record.output_tokens, record.reasoning_tokens)
    return GenerationResult(record.reply, counts if counts.to_dict() else None)


def _refuse_swallowed(gen_kwargs: dict[str, Any]) -> None:
    for name, value in gen_kwargs.items():
        if isinstance(value, str) and (lost := re.search(r",\s*(\w+)=[^'\"\]}]*$", value)):
            raise MMADError(
                f"In --gen_kwargs, a quote or bracket in the value of {name} has swallowed "
                f"{lost[1]}. Remove it, or give the setting in a task file's generation_kwargs."
            )


def _refuse_flags(task: Any, options: dict[str, Any]) -> None:
    """The host's flags that would change a prompt behind the signature's back."""
    refused = {
        "--num_fewshot": (task.config.num_fewshot, "choose a task such as mmad_2shot"),
        "--repeats": (task.config.repeats > 1, "run again with another MMAD_SEED"),
        "--apply_chat_template": (options.get("apply_chat_template"), "back ends apply their own"),
    }
    for flag, (used, instead) in refused.items():
        if used:
            raise MMADError(f"{task.config.task} does not take {flag}: {instead}.")
    for name in ("max_new_tokens", "reasoning_limit"):
        if type(limit := task.generation.get(name, 1)) is not int or limit < 1:
            raise MMADError(f"{name} must be a whole number from 1, not {limit!r}.")
