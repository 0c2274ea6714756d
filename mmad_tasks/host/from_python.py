"""`mmad_tasks.evaluate`: one task, for a function or a model in memory, through the host."""

import random
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
import torch
from lmms_eval import evaluator, utils
from lmms_eval.api.model import lmms
from lmms_eval.tasks import TaskManager

from mmad_tasks.core.identity import Model
from mmad_tasks.errors import MMADError
from mmad_tasks.evaluation.saved_replies import Storage
from mmad_tasks.evaluation.task_files import Folders, config_of
from mmad_tasks.host.task import MMADTask
from mmad_tasks.models.function import FunctionAsker
from mmad_tasks.runs.run import Run
from mmad_tasks.workarounds.command_run import hiding_bars

_BACKEND = "mmad_tasks.evaluate"


def evaluate(
    model: Any,
    task: str = "mmad_lite",
    processor: Any = None,
    name: str | None = None,
    limit: float | None = None,
    gen_kwargs: dict[str, Any] | str | None = None,
    include_path: Folders = None,
    output_path: Path | str | None = None,
    workers: int = 1,
    resume: bool = False,
    batch_size: int = 1,
) -> Run:
    """Run a task and return the run. The MMAD_ variables apply as on the command line.

    `model` is a transformers or PEFT model with its `processor`, or a function from a request to
    the reply's text. With `resume`, the caller vouches that it has not changed since the last
    unfinished run of this `name` in `output_path`.
    """
    if type(workers) is not int or workers < 1:
        raise MMADError(f"workers must be a whole number from 1, not {workers!r}.")
    if not isinstance(limit, Real | None):
        raise MMADError(f"limit must be a number, not {limit!r}.")
    if resume and not output_path:
        raise MMADError("resume=True needs the output_path in which the replies were saved.")
    with _same_random_state():
        lm, who = _back_end(model, processor, workers, batch_size)
        who = replace(who, name=str(name or who.name))
        ours = MMADTask(config_of(task, include_path))
        ours.set_config("generation_kwargs", _generation(gen_kwargs), update=True)
        ours.caller = who, _storage(who, output_path, resume)
        with _showing_the_cause(getattr(lm, "asker", None)), hiding_bars():
            evaluator.simple_evaluate(
                model=lm,
                tasks=[ours],
                task_manager=TaskManager(include_defaults=False),
                limit=limit,
                log_samples=False,
                bootstrap_iters=0,
                # The default makes an Accelerator, which would reset the training loop's.
                distributed_executor_backend="torchrun",
                **dict.fromkeys(("random_seed", "numpy_random_seed", "torch_random_seed")),
            )
    assert ours.run
    return ours.run


class _Function(lmms):
    """What the host takes for a model. Our tasks ask only its asker."""

    is_simple = False
    generate_until = generate_until_multi_round = loglikelihood = None

    def __init__(self, asker: FunctionAsker) -> None:
        super().__init__()
        self.asker = asker
        on_gpus = torch.distributed.is_initialized() and torch.distributed.get_backend() == "nccl"
        self.device = "cuda" if on_gpus else "cpu"  # Where the host's processes meet.


def _back_end(model: Any, processor: Any, workers: int, batch_size: int) -> tuple[Any, Model]:
    """The description has no revision, since the weights may no longer be those of their files."""
    if isinstance(model, torch.nn.Module):
        from mmad_tasks.models.local import MMADHF  # Its imports take seconds.

        lm = MMADHF.from_loaded(model, processor, batch_size)
        config = lm.model.config
        name = config.name_or_path or type(lm.model).__name__
        return lm, Model(name=name, backend=_BACKEND, config={"model_type": config.model_type})
    if not callable(model):
        raise MMADError(
            f"evaluate takes a function or a loaded model, not a {type(model).__name__}. Give a "
            "model's name to the lmms_eval command, and a back end to simple_evaluate."
        )
    name = getattr(model, "__name__", type(model).__name__)
    return _Function(FunctionAsker(model, workers)), Model(name=name, backend=_BACKEND)


def _generation(gen_kwargs: dict[str, Any] | str | None) -> dict[str, Any]:
    try:
        if isinstance(gen_kwargs, str):
            return utils.simple_parse_args_string(gen_kwargs)
        return dict(gen_kwargs or {})
    except (ValueError, TypeError):
        raise MMADError(
            f"gen_kwargs must be a dict or as in a=1,b=2, not {gen_kwargs!r}."
        ) from None


def _storage(model: Model, output_path: Path | str | None, resume: bool) -> Storage:
    own = re.sub(r"[^\w.-]+", "_", model.short_name)[-100:].strip("._") or "model"
    folder = Path(output_path, own).expanduser() if output_path else None
    return Storage(folder, f"{datetime.now():%Y%m%d_%H%M%S}", weights="known", resume=bool(resume))


@contextmanager
def _showing_the_cause(asker: FunctionAsker | None) -> Iterator[None]:
    try:
        yield
    except MMADError:
        if asker and asker.first_error and not asker.has_answered:
            message = f"Every call of the function failed, the first with {asker.first_error!r}."
            raise MMADError(message) from asker.first_error
        raise


@contextmanager
def _same_random_state() -> Iterator[None]:
    """So that training goes on as it would have without the evaluation."""
    python, numpy = random.getstate(), np.random.get_state()
    gpus = [torch.cuda.current_device()] if torch.cuda.is_initialized() else []
    try:
        with torch.random.fork_rng(gpus):
            yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)
