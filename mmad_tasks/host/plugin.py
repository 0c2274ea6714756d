"""The entry point that lmms-eval loads on every evaluation."""

import functools
from typing import Any

from mmad_tasks.dataset.task_files import TASK_FOLDER


def models() -> Any:
    """Our back end. Tasks have no entry point of their own, so this one adds them too."""
    from lmms_eval.models.registry_v2 import ModelManifest

    add_tasks()
    return ModelManifest("mmad_hf", chat_class_path="mmad_tasks.models.local.MMADHF")


@functools.cache
def add_tasks() -> None:
    from lmms_eval.tasks import TaskManager

    initialize = TaskManager.initialize_tasks

    @functools.wraps(initialize)
    def with_ours(self: Any, include_path: Any = None, include_defaults: bool = True) -> Any:
        ours = initialize(self, str(TASK_FOLDER), False) if include_defaults else {}
        return ours | initialize(self, include_path, include_defaults)

    TaskManager.initialize_tasks = with_ours
