"""Whether a command names our tasks, found without lmms-eval, which takes seconds to load."""

import argparse
import fnmatch
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from operator import itemgetter
from pathlib import Path
from typing import Any

import yaml
from more_itertools import always_iterable, map_reduce

from mmad_tasks import secrets
from mmad_tasks.evaluation.task_files import Config, TaskFiles, is_ours


@dataclass(frozen=True)
class Named:
    ours: list[str]
    only_ours: bool  # Whether the host's own tasks are certain not to be needed.
    faults: str = ""  # What is wrong with the files that define ours.


def named_tasks(arguments: list[str]) -> Named:
    """Also notes the keys in the command. What is wrong with its flags is left for the host."""
    parser = argparse.ArgumentParser(add_help=False, exit_on_error=False)
    for flag in ("--tasks", "--include_path", "--config"):
        parser.add_argument(flag, nargs="?")
    flags = {name: x for name, x in vars(parser.parse_known_args(arguments)[0]).items() if x}
    listed = _load(Path(flags["config"])) if "config" in flags else {}
    secrets.remember(arguments, listed)

    found: list[str | None] = []
    faults: list[str] = []
    for config in listed if isinstance(listed, list) else [listed]:
        given = (config if isinstance(config, dict) else {}) | flags
        files = TaskFiles(given.get("include_path"))
        index = _tags(files.configs) | files.configs
        for name in str(given.get("tasks", "")).split(","):
            if name not in index:  # A pattern may match the host's tasks too.
                found.append(None)
            for match in fnmatch.filter(index, name):
                found += _members(index[match], index, {match})
        faults += (fault for name in filter(None, found) for fault in files.faults[name])
        faults += (x for path, x in files.unreadable.items() if any(found) or _may_be_ours(path))
    ours = [name for name in dict.fromkeys(found) if name]
    return Named(ours, bool(found) and all(found), "\n".join(dict.fromkeys(faults)))


def _tags(configs: dict[str, Config]) -> dict[str, Config]:
    """Each as a group."""
    pairs = ((str(tag), x) for x in configs for tag in always_iterable(configs[x].get("tag")))
    members = map_reduce(pairs, itemgetter(0), itemgetter(1))
    return {tag: {"task": names} for tag, names in members.items()}


def _may_be_ours(path: Path) -> bool:
    with suppress(OSError), path.open("rb") as file:
        return b"mmad" in file.read(100_000)
    return False


def _members(config: Config, index: dict[str, Config], above: set[str]) -> Iterator[str | None]:
    """The name of each task of ours that a file stands for, and None for any other."""
    if not isinstance(config["task"], list):
        yield str(config["task"]) if is_ours(config) else None
        return
    for member in config["task"]:
        member = {"task": None} | (member if isinstance(member, dict) else {"task": member})
        name = str(member["task"])
        known = index.get(name, {}) if name not in above else {}
        yield from _members(member | known, index, above | {name})


def _load(path: Path) -> Any:
    try:
        return yaml.load(path.read_bytes(), yaml.BaseLoader)  # Which runs no `!function`.
    except (OSError, yaml.YAMLError):
        return {}
