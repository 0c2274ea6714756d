"""The shell command that repeats a run."""

import json
import shlex
from dataclasses import replace
from typing import Any

import yaml

from mmad_tasks import secrets
from mmad_tasks.core.identity import LOCAL_FILES, Model
from mmad_tasks.core.request import NO_TEMPERATURE, Generation
from mmad_tasks.evaluation.task_files import TASK_FOLDER, protocol_of
from mmad_tasks.runs.run import RunInfo

SPLIT = "images.txt"  # The bundle's list of the images that a split kept.
_SYSTEM = "reproduced_system_prompt.txt"
# Where the run had none of these, the shell that repeats it must not supply one.
_CLEARED = ("MMAD_DATA", "MMAD_SOURCES", "MMAD_ONLY", "MMAD_EXCLUDE", "LMMS_IMAGE_ENCODE_FORMAT")


def reproduce_script(info: RunInfo) -> str:
    if not info.is_live:
        return "# FILL IN: the command of the official runner that wrote the file.\n"
    steps: list[str] = []  # What must come before the command.
    variables = _variables(info)
    words = [
        "env" + "".join(f" -u {name}" for name in _CLEARED if name not in variables),
        *(shlex.quote(f"{name}={value}") for name, value in variables.items()),
        "lmms_eval",
        *_model_flags(info.model, steps),
        *_task_flags(info, steps),
        *_flags(info.flags | {"--limit": info.limit}),
        # A list that narrowed a stored run has only images from after the offset.
        *_flags({"--offset": 0 if info.split and not info.split_images else info.offset}),
        "--output_path results",
        *([] if info.interleaved else ["--force_simple"]),
    ]
    notes = "".join(f"# {note}\n" for note in _notes(info))
    return notes + " &&\n".join([*steps, " \\\n  ".join(words)]) + "\n"


def _variables(info: RunInfo) -> dict[str, str]:
    model, is_probed = info.model, info.box_format_from == "probe"
    given = model.arguments.keys() & {"base_url", "azure_openai"}
    variables = info.settings | {
        "MMAD_ONLY": SPLIT if info.split else "",
        "MMAD_EXCLUDE": "",
        # A format that is set chooses the prompt's hint, which one that was probed does not.
        "MMAD_BOX_FORMAT": "auto" if is_probed and info.box_hint else info.box_format or "",
        "LMMS_IMAGE_ENCODE_FORMAT": info.encoding or "",
        "LMMS_IMAGE_JPEG_QUALITY": info.encoding_quality,
        "OPENAI_API_BASE": model.server if "openai" in model.backend and not given else "",
    }
    return {name: value for name, value in variables.items() if value}


def _model_flags(model: Model, steps: list[str]) -> list[str]:
    """A Hub model is held to its commit, since its name follows whatever was pushed last."""
    arguments, weights = dict(model.arguments), ""
    if model.system_file:
        steps.append(f"printf %s {shlex.quote(model.system_file)} > {_SYSTEM}")
        arguments["system_prompt"] = _SYSTEM
    revisions = [model.revision, model.base == model.name and model.base_revision]
    commit = next((x for x in revisions if x and not x.startswith(LOCAL_FILES)), None)
    key = next((key for key, value in arguments.items() if value == model.name), None)
    if commit and key and not model.server:
        if model.backend == "mmad_hf" or "revision" in arguments:
            arguments["revision"] = commit
        else:  # Most of the host's back ends take no revision, but all take a folder.
            download = ["hf", "download", model.name, "--revision", commit, "--quiet"]
            steps.append(f"weights=$({shlex.join(download)})")
            del arguments[key]
            arguments[key], weights = "", '"$weights"'  # Last, for the folder to follow it.
    flags = _flags({"--model": model.backend, "--model_args": _argument_string(arguments)})
    return [*flags[:-1], flags[-1] + weights] if flags else []


def _task_flags(info: RunInfo, steps: list[str]) -> list[str]:
    """What flags cannot say, such as a list or a protocol, goes into a task file."""
    generation = _given_generation(info)
    shipped = info.task in {path.stem for path in TASK_FOLDER.glob("*.yaml")}
    if (
        shipped
        and not info.reasoning_tags
        and protocol_of(info.task) == replace(info.protocol, system=None)
        and all(isinstance(value, str | int | float) for value in generation.values())
    ):
        flags = {"--tasks": info.task, "--system_instruction": info.protocol.system}
        return _flags(flags | {"--gen_kwargs": _argument_string(generation)})
    keys = {
        "task": info.task,
        "protocol": {"shots": info.protocol.shots} | info.protocol.departures(),
        "generation_kwargs": generation,
        "metadata": {"version": info.version},
        **({"reasoning_tags": info.reasoning_tags} if info.reasoning_tags else {}),
    }
    text = yaml.safe_dump(keys, sort_keys=False)
    text += "class: !function mmad_tasks.host.task.MMADTask\n"
    steps += ["tasks=$(mktemp -d)", f'printf %s {shlex.quote(text)} > "$tasks/task.yaml"']
    return [*_flags({"--tasks": info.task}), '--include_path "$tasks"']


def _given_generation(info: RunInfo) -> Generation:
    """Not what took effect: a back end may add or drop settings by what it was given."""
    if info.given_generation is not None:
        return info.given_generation
    generation = {name: x for name, x in info.generation.items() if x not in (None, [])}
    # Release 0.1 kept only the effect, which for a reasoning API was that of temperature=1.
    sampled = NO_TEMPERATURE.items() <= info.generation.items()
    return generation | ({"temperature": 1} if sampled else {})


def _flags(values: dict[str, Any]) -> list[str]:
    return [shlex.join([flag, str(value)]) for flag, value in values.items() if value]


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
