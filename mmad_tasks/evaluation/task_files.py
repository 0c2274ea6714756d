"""The YAML files that define our tasks."""

import re
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import yaml
from more_itertools import always_iterable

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

Folders = Path | str | list[Path | str] | None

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


def protocol_of(task: str, include_path: Folders = None) -> Protocol:
    config = config_of(task, include_path)
    check_keys(config, _read(TEMPLATE))
    return parse_protocol(task, config.get("protocol"))


def config_of(task: str, include_path: Folders = None) -> dict[str, Any]:
    """A task's file, as the host finds it. One in `include_path` takes the place of ours."""
    given = [include_path] if isinstance(include_path, str | Path) else include_path or []
    folders = [TASK_FOLDER, *(Path(folder).expanduser() for folder in given)]
    problems = [f"{folder} is not a folder." for folder in folders if not folder.is_dir()]
    configs = {}
    for path in (path for folder in folders for path in sorted(folder.rglob("*.yaml"))):
        try:
            config = _read(path)
        except (MMADError, yaml.YAMLError, RecursionError) as error:
            problems.append(f"{path} cannot be read: {error}")
            continue
        if str(config.get("class")).endswith(".MMADTask"):
            configs[str(config.get("task"))] = config
    if task not in configs:
        choice = f"There is no task {task!r}. Choose from {', '.join(configs)}."
        raise MMADError("\n".join([choice, *problems]))
    return configs[task]


class _Loader(yaml.SafeLoader):
    """Reads the host's `!function` as a name, and imports nothing."""


_Loader.add_constructor("!function", lambda _, node: node.value)


def _read(path: Path) -> dict[str, Any]:
    own = yaml.load(read_text(path, _MAX_BYTES), _Loader)
    config: dict[str, Any] = {}
    if not isinstance(own, dict):
        return config
    for name in reversed(list(always_iterable(own.pop("include", None)))):
        config |= _read(path.parent / str(name))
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


def check_keys(config: dict[str, Any], template: dict[str, Any]) -> None:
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
