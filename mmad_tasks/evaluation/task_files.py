"""The YAML files that define our tasks."""

from pathlib import Path
from typing import Any

import yaml

from mmad_tasks.core.protocol import Protocol
from mmad_tasks.dataset.json_files import naming, validated
from mmad_tasks.errors import MMADError
from mmad_tasks.kinds import kind_of

_PACKAGE = Path(__file__).parents[1]
# A wheel carries the folder inside the package; a checkout has it beside the package.
TASK_FOLDER = next(
    path for base in (_PACKAGE, _PACKAGE.parent) if (path := base / "yaml_tasks").is_dir()
)
TEMPLATE = TASK_FOLDER / "_template_yaml"


def protocol_of(task: str) -> Protocol:
    """The protocol of one of the tasks that we ship."""
    paths = {path.stem: path for path in sorted(TASK_FOLDER.glob("*.yaml"))}
    if task not in paths:
        raise MMADError(f"There is no task {task!r}. Choose from {', '.join(paths)}.")
    return parse_protocol(task, yaml.safe_load(paths[task].read_text()).get("protocol"))


def parse_protocol(task: str, block: Any) -> Protocol:
    where = f"The protocol of the task {task}"
    protocol = validated(Protocol, block or {}, where)
    with naming(where):
        kind_of(protocol).check(protocol)
    return protocol
