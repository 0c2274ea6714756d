"""The names under which tables and pages show runs, and their scores."""

import re
from collections.abc import Callable, Sequence

from more_itertools import map_reduce

from mmad_tasks import secrets
from mmad_tasks.core.identity import Model, differing_facts
from mmad_tasks.questions.question import SHORT_NAMES
from mmad_tasks.runs.run import RunInfo

METRIC_NAMES = SHORT_NAMES | {"accuracy": "Average", "mask_iou": "Mask IoU"}

_HUB_NAME = re.compile(r"[\w.:@+/-]+")
_UNSTATED = "-"
_LONGEST_VALUE = 60
# These say little to a reader, or follow from other facts. A name has one only if it needs it.
_OPAQUE = (
    "revision",
    "base",
    "base_revision",
    "server",
    "v",
    "data",
    "texts",
    "maps",
    "split",
    "images",
)
# A setting that a user chooses for every model, so that it is worth naming among different ones.
_COMMON = ("seed", "pixels", "size")


def run_names(infos: Sequence[RunInfo]) -> list[str]:
    """For each run, the end of its model's name and the settings that tell it from the others."""
    secrets.remember([info.model.arguments for info in infos])
    words = [{"model": tail} for tail in _tails([_model_parts(info.model) for info in infos])]

    def add(among: Callable[[int], object], wanted: Callable[[str], bool]) -> None:
        """Name the wanted facts that differ within each group of runs."""
        for group in map_reduce(range(len(infos)), among).values():
            for fact, values in differences([infos[n] for n in group]).items():
                for n, value in zip(group, values, strict=True):
                    if wanted(fact) and value != _UNSTATED:
                        bare = fact in ("task", "backend")
                        words[n][fact] = value if bare else f"{fact.rpartition('.')[2]}={value}"

    def model_and_task(n: int) -> tuple[str, str]:
        return infos[n].model.name, infos[n].task

    def name_and_task(n: int) -> tuple[str, ...]:
        return *words[n].values(), infos[n].task

    common = {*_COMMON, *(key for info in infos for key in vars(info.protocol))}
    add(lambda n: infos[n].protocol.asks, "task".__eq__)
    add(lambda n: infos[n].task, common.__contains__)
    add(model_and_task, "backend".__eq__)  # Back ends have different arguments, so they go first.
    add(lambda n: (model_and_task(n), infos[n].model.backend), lambda fact: fact not in _OPAQUE)
    for fact in _OPAQUE:
        add(name_and_task, fact.__eq__)
    for repeats in map_reduce(range(len(infos)), name_and_task).values():
        for count, n in enumerate(repeats if len(repeats) > 1 else [], start=1):
            words[n]["repeat"] = f"#{count}"
    return [" ".join(parts.values()) for parts in words]


def differences(infos: Sequence[RunInfo]) -> dict[str, list[str]]:
    """The facts on which runs disagree, in a form that can be shared."""
    return {
        fact: [tail[:_LONGEST_VALUE] for tail in _tails(list(map(_parts, values)))]
        for fact, values in differing_facts(infos).items()
    }


def _model_parts(model: Model) -> list[str]:
    is_path = model.short_name != model.name or _HUB_NAME.fullmatch(model.name)
    return _parts(model.name) if is_path else [secrets.redact(model.name)]


def _parts(text: str) -> list[str]:
    return re.split(r"[/\\]+", secrets.redact(text).rstrip("/\\"))


def _tails(paths: Sequence[list[str]]) -> list[str]:
    """Of each path, no more folders than tell it from the others, since the rest is private."""

    def tail(path: list[str]) -> str:
        others = [other for other in paths if other != path]
        lengths = (n for n in range(1, len(path)) if all(x[-n:] != path[-n:] for x in others))
        return "/".join(path[-next(lengths, len(path)) :])

    return list(map(tail, paths))
