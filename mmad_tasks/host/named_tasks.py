"""Whether a command names our tasks, found without lmms-eval, which takes seconds to load."""

import argparse
import fnmatch
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml
from more_itertools import always_iterable

from mmad_tasks import secrets
from mmad_tasks.evaluation.task_files import TASK_FOLDER

Config = dict[str, Any]


@dataclass(frozen=True)
class Named:
    ours: list[str]
    only_ours: bool  # Whether the host's own tasks are certain not to be needed.


def named_tasks(arguments: list[str]) -> Named:
    """Also notes the keys in the command. What is wrong with it is left for the host to report."""
    parser = argparse.ArgumentParser(add_help=False, exit_on_error=False)
    for flag in ("--tasks", "--include_path", "--config"):
        parser.add_argument(flag, nargs="?")
    flags = {name: x for name, x in vars(parser.parse_known_args(arguments)[0]).items() if x}
    listed = _load(Path(flags["config"])) if "config" in flags else {}
    secrets.remember(arguments, listed)

    found: list[str | None] = []
    for config in listed if isinstance(listed, list) else [listed]:
        given = (config if isinstance(config, dict) else {}) | flags
        index = _index([TASK_FOLDER, *always_iterable(given.get("include_path"))])
        for name in str(given.get("tasks", "")).split(","):
            if name not in index:  # A pattern may match the host's tasks too.
                found.append(None)
            for match in fnmatch.filter(index, name):
                found += _members(index[match], index, {match})
    return Named([name for name in dict.fromkeys(found) if name], bool(found) and all(found))


def _members(config: Config, index: dict[str, Config], above: set[str]) -> Iterator[str | None]:
    """The name of each task of ours that a file stands for, and None for any other."""
    if not isinstance(config["task"], list):
        is_ours = "mmad_tasks." in str(config.get("class")) or "protocol" in config
        yield str(config["task"]) if is_ours else None
        return
    for member in config["task"]:
        member = {"task": None} | (member if isinstance(member, dict) else {"task": member})
        name = str(member["task"])
        known = index.get(name, {}) if name not in above else {}
        yield from _members(member | known, index, above | {name})


def _index(folders: list[Any]) -> dict[str, Config]:
    paths = (path for folder in folders for path in Path(str(folder)).rglob("*.yaml"))
    return {
        str(config.get("group") if isinstance(config["task"], list) else config["task"]): config
        for config in map(_with_includes, paths)
        if "task" in config
    }


def _with_includes(path: Path, depth: int = 8) -> Config:
    if not depth or not isinstance(config := _load(path), dict):
        return {}
    for name in map(str, always_iterable(config.get("include"))):
        included = Path(name) if Path(name).is_file() else path.parent / name
        config = _with_includes(included, depth - 1) | config
    return config


def _load(path: Path) -> Any:
    try:
        return yaml.load(path.read_bytes(), yaml.BaseLoader)  # Which runs no `!function`.
    except (OSError, yaml.YAMLError):
        return {}
