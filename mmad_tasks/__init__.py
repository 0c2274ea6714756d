"""MMAD and MMAD-BBox for lmms-eval. Only `evaluate` loads lmms-eval and torch."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from mmad_tasks.boxes.iou import mask_iou
from mmad_tasks.boxes.parsing import parse_boxes
from mmad_tasks.questions.matching import match_option

if TYPE_CHECKING:
    from mmad_tasks.host.from_python import evaluate
    from mmad_tasks.runs.narrowing import read_run
    from mmad_tasks.training import load_dataset

__all__ = ["evaluate", "load_dataset", "mask_iou", "match_option", "parse_boxes", "read_run"]

# These take a while to import, which the command and the rewards must not pay for.
_LATER = {"evaluate": "host.from_python", "load_dataset": "training", "read_run": "runs.narrowing"}


def __getattr__(name: str) -> Any:
    if name not in _LATER:
        raise AttributeError(f"module 'mmad_tasks' has no attribute {name!r}")
    return getattr(import_module(f"mmad_tasks.{_LATER[name]}"), name)
