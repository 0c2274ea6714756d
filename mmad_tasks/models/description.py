"""Which model is answering: its name, its files, and the arguments that affect its replies."""

import hashlib
import json
import os
import re
from pathlib import Path
from typing import Any

from huggingface_hub import try_to_load_from_cache
from huggingface_hub.errors import HFValidationError
from lmms_eval.utils import simple_parse_args_string
from torch.nn import Module

from mmad_tasks import secrets
from mmad_tasks.boxes.families import Family, family_of
from mmad_tasks.core.run import Model

_NAME_ARGUMENTS = ("pretrained", "model", "model_version", "model_name", "model_id", "model_path")
_PATH_ARGUMENT = re.compile(
    r"pretrained|model|peft|delta|lora|adapter|checkpoint|ckpt|prompt|template"
)
# A user may change these between the attempts of one run.
_PACE_ARGUMENT = re.compile(
    r"num_concurrent|num_cpus|(max_)?batch_size\w*|timeout|max_retries|retry_\w+|adaptive_\w+"
    r"|prefix_\w+|httpx_trust_env|device(_map)?|cache_gib|threads|gpu_memory_utilization"
    r"|(tensor|data)_parallel_size|max_num_seqs"
)
_LOG_ENDINGS = (".log", ".out", ".err", ".jsonl", "_results.json")


def public_arguments(model_args: Any) -> dict[str, Any]:
    """The model's arguments with its keys hidden, here and wherever they recur."""
    arguments = simple_parse_args_string(model_args) if isinstance(model_args, str) else model_args
    secrets.remember(arguments)
    return secrets.redact(arguments)


def describe(lm: Any, backend: Any, model_args: Any) -> Model:
    """`backend` and `model_args` are as given to `simple_evaluate`, where `backend` may be `lm`."""
    owners = (lm, getattr(lm, "client", None), getattr(lm, "model", None))
    secrets.remember([{"api_key": getattr(owner, "api_key", "")} for owner in owners])
    arguments = public_arguments(model_args)
    names = [arguments.get(name) for name in _NAME_ARGUMENTS]
    names += [getattr(lm, name, None) for name in _NAME_ARGUMENTS]
    names += [getattr(getattr(owner, "config", None), "_name_or_path", None) for owner in owners]
    name = next((name for name in names if name and isinstance(name, str)), type(lm).__name__)

    paths = [name, *(str(value) for key, value in arguments.items() if _PATH_ARGUMENT.search(key))]
    config = _config_path(name, arguments)
    if not isinstance(backend, str):
        backend = f"{type(lm).__module__}.{type(lm).__name__}"
    revision = _fingerprint(paths) or (config.parent.name if config else None)
    return Model(name=name, backend=backend, arguments=arguments, revision=revision)


def reply_factors(lm: Any, model: Model, is_object: bool) -> dict[str, Any] | None:
    """All that decides the model's replies, or None if that cannot be known.

    For a model that the caller built (`is_object`), plain attributes stand for its arguments.
    """
    arguments = model.arguments
    if is_object:
        if any(isinstance(value, Module) for value in vars(lm).values()):
            return None
        plain = (str, int, float)
        arguments = {
            k: v for k, v in vars(lm).items() if isinstance(v, plain) and k[0] != "_"
        } | arguments
    arguments = {
        name: value
        for name, value in arguments.items()
        if not _PACE_ARGUMENT.fullmatch(name) and not secrets.is_secret(name)
    }
    # The address may come from the environment, and another server may hold other weights.
    server = secrets.redact(str(getattr(getattr(lm, "client", None), "base_url", "")))
    return vars(model) | {"arguments": arguments, "server": server}


def box_family(model: Model) -> Family | None:
    path = _config_path(model.name, model.arguments)
    return family_of(model.name, json.loads(path.read_bytes()) if path else None)


def _config_path(name: str, arguments: dict[str, Any]) -> Path | None:
    """A checkpoint's config.json, from its folder or the Hub cache. Uses no network."""
    if (local := Path(name).expanduser() / "config.json").is_file():
        return local
    try:
        cached = try_to_load_from_cache(
            name, "config.json", revision=str(arguments.get("revision", "main"))
        )
    except HFValidationError:
        return None
    return Path(cached) if isinstance(cached, str) else None


def _fingerprint(names: list[str]) -> str | None:
    """The names, sizes and times of local files, less the logs and results kept beside them."""
    # os.path.exists, unlike Path.exists, accepts a system prompt of any length.
    paths = [
        Path(name).resolve() for name in map(os.path.expanduser, names) if os.path.exists(name)
    ]
    files = {
        (str(file), file.stat().st_size, file.stat().st_mtime_ns)
        for path in paths
        for file in [path, *path.rglob("*")]
        if file.is_file() and not file.name.endswith(_LOG_ENDINGS)
    }
    digest = hashlib.sha256(ascii(sorted(files)).encode()).hexdigest()
    return f"files-{digest[:16]}" if files else None
