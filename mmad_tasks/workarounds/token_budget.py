"""The host's usage totals and its --max_tokens budget."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from lmms_eval.models.model_utils import usage_metrics

from mmad_tasks.core.request import Response

OVER_BUDGET = "[LMMS_EVAL_BUDGET_EXCEEDED]"
_COUNTS = ("input_tokens", "output_tokens", "reasoning_tokens")


def is_over_budget() -> bool:
    return usage_metrics.is_budget_exceeded()


def charge(model: str, task: str, response: Response) -> None:
    usage_metrics.log_usage(model, task, **{name: getattr(response, name) or 0 for name in _COUNTS})


@contextmanager
def short_history() -> Iterator[Callable[[], None]]:
    """The host adds up all earlier requests after each reply, which takes minutes in a full run.

    Yields a function that folds the history into one entry, so that --max_tokens still works.
    """
    history, aside = usage_metrics._USAGE_HISTORY, []
    total = dict.fromkeys(_COUNTS, 0)

    def fold() -> None:
        recent = [entry for entry in history if entry is not total]
        aside.extend(recent)
        total.update({name: total[name] + sum(entry[name] for entry in recent) for name in _COUNTS})
        history[:] = [total]

    try:
        yield fold
    finally:
        fold()
        history[:] = aside
