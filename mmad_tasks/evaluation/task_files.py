"""The YAML files that define our tasks."""

import json
import os
import re
from collections import defaultdict
from dataclasses import fields, replace
from pathlib import Path
from typing import Annotated, Any

import yaml
from more_itertools import always_iterable, duplicates_everseen
from pydantic import Field

from mmad_tasks.core.protocol import Protocol
from mmad_tasks.core.template import shows
from mmad_tasks.dataset.json_files import naming, read_text, validated
from mmad_tasks.errors import MMADError
from mmad_tasks.kinds import kind_of

_PACKAGE = Path(__file__).parents[1]
# A wheel carries the folder inside the package; a checkout has it beside the package.
TASK_FOLDER = next(
    path for base in (_PACKAGE, _PACKAGE.parent) if (path := base / "yaml_tasks").is_dir()
)
TEMPLATE = TASK_FOLDER / "_template_yaml"
_MAX_BYTES = 1_000_000
_CLASS = "class: !function mmad_tasks.host.task.MMADTask"

Folders = Path | str | list[Path | str] | None
Config = dict[str, Any]
Tags = tuple[tuple[str, str], ...]
_Tag = Annotated[str, Field(min_length=1)]

# The keys that a task file may set. Any other would be ignored, and the score mislabelled.
_HONOURED = (
    *("task", "class", "protocol", "generation_kwargs", "metadata", "reasoning_tags"),
    *("task_alias", "tag", "group", "group_alias"),
)
_HOST_DEFAULTS = {"num_fewshot": 0, "repeats": 1}
_INSTEAD = {
    "process_docs|.*_split": "Choose images with MMAD_ONLY or MMAD_EXCLUDE",
    "dataset_.*": "Name your data's folder in MMAD_DATA",
    "doc_to_visual": "Under protocol, set shots, references or size",
    "doc_to_(text|messages)|description|use_prompt|lmms_eval_specific_kwargs": (
        "Under protocol, set prompt, system or history"
    ),
    ".*fewshot.*": "Under protocol, set shots",
    "repeats": "Run again with another MMAD_SEED",
    ".*generation_kwargs|gen_kwargs|max_new_tokens|temperature": "Use generation_kwargs",
    "process_results|metric_list|filter_list|doc_to_(target|choice)": (
        "The scoring is fixed: for a metric of your own, read the run with mmad_tasks.read_run"
    ),
}


class TaskFiles:
    """Tasks and groups, as the host finds them. One in `include_path` takes the place of ours."""

    def __init__(self, include_path: Folders = None) -> None:
        self.folders = [Path(str(x)).expanduser() for x in always_iterable(include_path)]
        self.configs: dict[str, Config] = {}
        self.unreadable: dict[Path, str] = {}  # The host stops at any of these.
        self.faults: dict[str, list[str]] = defaultdict(list)  # By task. The host passes them over.
        for folder in (TASK_FOLDER, *reversed(self.folders)):
            self._add(folder)

    def _add(self, folder: Path) -> None:
        places: dict[str, Path] = {}
        for path in sorted(folder.rglob("*.yaml")):
            if ".ipynb_checkpoints" in path.relative_to(folder).parts:
                continue
            faults: list[str] = []
            try:
                config = _read(path, faults)
            except MMADError as error:
                self.unreadable[path] = str(error)
                continue
            if "task" not in config:
                continue
            name = str(config.get("group") if isinstance(config["task"], list) else config["task"])
            if name in places and config != self.configs[name]:
                faults.append(f"{places[name]} and {path} both define the task {name}. Rename one.")
            if "protocol" in config and "class" not in config:
                faults.append(f"{path} lacks a line. Add `{_CLASS}`.")
            self.configs[name], places[name] = config, path
            self.faults[name] += faults


def is_ours(config: Config) -> bool:
    return "mmad_tasks." in str(config.get("class")) or "protocol" in config


def protocol_of(task: str, include_path: Folders = None) -> Protocol:
    return protocol_in(config_of(task, include_path))


def protocol_in(config: Config) -> Protocol:
    check_keys(config, _read(TEMPLATE, []))
    return parse_protocol(str(config["task"]), config.get("protocol"))


def config_of(task: str, include_path: Folders = None) -> Config:
    files = TaskFiles(include_path)
    ours = [name for name, config in files.configs.items() if is_ours(config)]
    if task not in ours:
        problems = [f"{folder} is not a folder." for folder in files.folders if not folder.is_dir()]
        problems += files.unreadable.values()
        problems.append(f"There is no task {task!r}. Name one of {', '.join(ours)}.")
        raise MMADError("\n".join(problems))
    if faults := files.faults[task]:
        raise MMADError("\n".join(faults))
    return files.configs[task]


class _Loader(yaml.FullLoader):
    """The host's loader, but it reads `!function` as a name, and notes keys that come twice."""

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self.repeated: list[yaml.Node] = []

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        self.repeated += duplicates_everseen((key for key, _ in node.value), lambda x: x.value)
        return node


_Loader.add_constructor("!function", lambda _, node: node.value)


def _read(path: Path, faults: list[str], above: tuple[Path, ...] = ()) -> Config:
    """With the files that it includes. What YAML would drop without a word is added to `faults`."""
    if path.resolve() in above:
        raise MMADError(f"{path} includes itself. Remove that include.")
    text = read_text(path, _MAX_BYTES)
    try:
        own = (loader := _Loader(text)).get_single_data()
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        line = f", line {mark.line + 1}" if (mark := getattr(error, "problem_mark", None)) else ""
        cause = getattr(error, "problem", None) or str(error).partition("\n")[0]
        raise MMADError(
            f"{path}{line}: not valid YAML ({cause}). Indent with spaces, and put a text that has "
            "braces or a colon on indented lines after `|`."
        ) from None
    if own is None:
        raise MMADError(f"{path} is empty. Remove it.")
    if not isinstance(own, dict):
        return {}
    faults += (
        f"{path}, line {key.start_mark.line + 1}: {key.value} is set again. Keep one."
        for key in loader.repeated
    )
    config: Config = {}
    for name in map(str, reversed(list(always_iterable(own.pop("include", None))))):
        included = Path(name) if os.path.isfile(name) else path.parent / name
        if not os.path.isfile(included):
            raise MMADError(f"{path} includes {name}, which is not there. Correct the path.")
        config |= _read(included, faults, (*above, path.resolve()))
    return config | own


def parse_protocol(task: str, block: Any) -> Protocol:
    where = f"The protocol of the task {task}"
    protocol = validated(Protocol, block or {}, where)
    if (
        protocol.prompt
        and not shows(protocol.prompt, "references")
        and not {"shots", "references"} & set(block)
    ):
        protocol = replace(protocol, shots=0)  # Or the run would claim a reference that it lacks.
    with naming(where):
        kind_of(protocol).check(protocol)
    return protocol


def parse_reasoning_tags(task: str, value: Any) -> Tags:
    """The host's key: pairs of delimiters, perhaps as JSON, or "none"."""
    where = f"reasoning_tags of the task {task}"
    with naming(where):
        pairs = () if value == "none" else json.loads(value) if isinstance(value, str) else value
    return validated(tuple[tuple[_Tag, _Tag], ...], pairs or (), where)


def check_keys(config: Config, template: Config) -> None:
    """Refuse each key that we would not honour, unless it only repeats what holds anyway."""
    fixed = template | _HOST_DEFAULTS
    refused = [
        f"\n  {key}: {_instead_of(str(key))}."
        for key, value in config.items()
        if key not in _HONOURED and (key, value) not in fixed.items()
    ]
    if refused:
        raise MMADError(f"The task {config['task']} has keys that it cannot use:{''.join(refused)}")
    for key in ("generation_kwargs", "metadata"):
        validated(dict[str, Any], config.get(key) or {}, f"The task {config['task']}, {key}")


def _instead_of(key: str) -> str:
    if key in {field.name for field in fields(Protocol)}:
        return "Indent it under protocol"
    advice = (text for keys, text in _INSTEAD.items() if re.fullmatch(keys, key))
    return next(advice, f"Remove it. A task file takes {', '.join(_HONOURED)}")
