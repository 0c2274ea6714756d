"""What the host's command lacks: our tasks, and room for our summary."""

import functools
from pathlib import Path
from typing import Any

from more_itertools import always_iterable

from mmad_tasks.workarounds.call_stack import host_frame


@functools.cache
def add_task_folder(folder: Path) -> None:
    """Tasks have no entry point. This patch stays, for every TaskManager that is built later."""
    from lmms_eval.tasks import TaskManager

    initialize = TaskManager.initialize_tasks

    @functools.wraps(initialize)
    def with_ours(self: Any, include_path: Any = None, include_defaults: bool = True) -> Any:
        ours = initialize(self, str(folder), False) if include_defaults else {}
        return _with_our_tags(ours | initialize(self, include_path, include_defaults))

    TaskManager.initialize_tasks = with_ours


def _with_our_tags(index: dict[str, Any]) -> dict[str, Any]:
    """The host ignores the tags of a task that names a class."""
    from lmms_eval.utils import load_yaml_config

    for name in [name for name in index if index[name]["type"] == "python_task"]:
        config = load_yaml_config(index[name]["yaml_path"], mode="simple")
        for tag in always_iterable(config.get("tag") if "mmad_tasks." in str(config) else None):
            entry = index.setdefault(tag, {"type": "tag", "task": [], "yaml_path": -1})
            if entry["type"] == "tag":
                entry["task"].append(name)
    return index


def print_last(results: dict[str, Any], text: str) -> None:
    """On the command line, the text follows the host's tables of these results."""
    if not (frame := host_frame("cli_evaluate")):
        print(text)
        return
    names = frame.f_globals
    if not isinstance(names["make_table"], _Tables):
        names["make_table"] = _Tables(names)
    names["make_table"].waiting[id(results)] = text


class _Tables:
    """Stands in for `make_table` until every text has been printed."""

    def __init__(self, names: dict[str, Any]) -> None:
        self._names, self._make_table = names, names["make_table"]
        self.waiting: dict[int, str] = {}

    def __call__(self, results: dict[str, Any], column: str = "results") -> str:
        is_last = column == "groups" or "groups" not in results
        text = self.waiting.pop(id(results), "") if is_last else ""
        if not self.waiting:
            self._names["make_table"] = self._make_table
        return self._make_table(results, column) + text
