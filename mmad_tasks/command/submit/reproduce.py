"""The shell command that repeats a run."""

import json
import shlex
from dataclasses import replace
from typing import Any

import yaml

from mmad_tasks import secrets
from mmad_tasks.evaluation.task_files import TASK_FOLDER, protocol_of
from mmad_tasks.runs.run import RunInfo

SPLIT = "images.txt"  # The bundle's list of the images that a split kept.


def reproduce_script(info: RunInfo) -> str:
    if not info.is_live:
        return "# FILL IN: the command of the official runner that wrote the file.\n"
    notes = "".join(f"# {note}\n" for note in _notes(info))
    variables = [shlex.quote(f"{name}={value}") for name, value in _variables(info).items()]
    flags = [shlex.join([flag, str(value)]) for flag, value in _flags(info).items() if value]
    simple = [] if info.interleaved else ["--force_simple"]
    if not _is_shipped(info):
        notes += (
            f'tasks=$(mktemp -d)\nprintf %s {shlex.quote(_task_file(info))} > "$tasks/task.yaml"\n'
        )
        flags.append('--include_path "$tasks"')
    return notes + " \\\n  ".join(["env", *variables, "lmms_eval", *flags, *simple]) + "\n"


def _is_shipped(info: RunInfo) -> bool:
    names = {path.stem for path in TASK_FOLDER.glob("*.yaml")}
    return info.task in names and protocol_of(info.task) == replace(info.protocol, system=None)


def _task_file(info: RunInfo) -> str:
    lists = {name: x for name, x in info.generation.items() if isinstance(x, list)}
    keys = {"task": info.task, "protocol": info.protocol.departures(), "generation_kwargs": lists}
    return "class: !function mmad_tasks.host.task.MMADTask\n" + yaml.safe_dump(
        keys, sort_keys=False
    )


def _variables(info: RunInfo) -> dict[str, str]:
    variables = info.settings | {
        "MMAD_ONLY": SPLIT if info.split else "",
        "MMAD_EXCLUDE": "",
        "MMAD_BOX_FORMAT": info.box_format or "",
        "LMMS_IMAGE_ENCODE_FORMAT": info.encoding or "",
        "LMMS_IMAGE_JPEG_QUALITY": info.encoding_quality,
    }
    return {name: value for name, value in variables.items() if value}


def _flags(info: RunInfo) -> dict[str, object]:
    # The host cannot read a list from --gen_kwargs, so any list came from the task's file.
    generation = {name: x for name, x in info.generation.items() if not isinstance(x, list)}
    return {
        "--model": info.model.backend,
        "--model_args": _argument_string(info.model.arguments),
        "--tasks": info.task,
        "--system_instruction": _is_shipped(info) and info.protocol.system,
        "--gen_kwargs": _argument_string(generation),
        "--limit": info.limit,
        "--offset": 0 if info.split else info.offset,  # The list has only what was asked.
        "--output_path": "results",
    }


def _argument_string(arguments: dict[str, Any]) -> str:
    return ",".join(
        f"{name}={json.dumps(value) if isinstance(value, dict | list) else value}"
        for name, value in arguments.items()
        if value is not None and not secrets.is_secret(name)
    )


def _notes(info: RunInfo) -> list[str]:
    """What the command cannot hold. No text of the run goes here, where it would be unquoted."""
    notes = {
        "Keys are left out: supply your own.": secrets.HIDDEN in str(info.model.arguments),
        f"Run this in the folder that holds {SPLIT}.": info.split,
        "The model was a Python object: replace --model with a back end that loads it.": (
            "." in info.model.backend
        ),
    }
    return [note for note, applies in notes.items() if applies]
