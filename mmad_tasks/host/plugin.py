"""The entry point that lmms-eval loads on every evaluation."""

import sys
from typing import Any

from mmad_tasks.evaluation.task_files import TASK_FOLDER
from mmad_tasks.host.script import adopt_command
from mmad_tasks.workarounds.api_back_ends import allow_automatic_batch_size
from mmad_tasks.workarounds.command_line import add_task_folder


def models() -> Any:
    """Our back end. Tasks have no entry point of their own, so this one adds them too."""
    from lmms_eval.models.registry_v2 import ModelManifest

    add_task_folder(TASK_FOLDER)
    allow_automatic_batch_size()
    if "lmms_eval.__main__" in sys.modules:
        adopt_command()
    return ModelManifest("mmad_hf", chat_class_path="mmad_tasks.models.local.MMADHF")
