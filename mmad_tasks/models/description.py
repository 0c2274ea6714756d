"""Which model is answering: its name, its files, and the arguments that affect its replies."""

import gc
import hashlib
import json
import os
import re
from dataclasses import replace
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

import torch
from huggingface_hub import try_to_load_from_cache
from huggingface_hub.errors import HFValidationError

from mmad_tasks import secrets
from mmad_tasks.core.identity import LOCAL_FILES, Model
from mmad_tasks.evaluation.saved_replies import Weights
from mmad_tasks.workarounds.api_back_ends import is_api
from mmad_tasks.workarounds.back_ends import is_mmad_hf
from mmad_tasks.workarounds.evaluate_hook import public_arguments

_NAME_ARGUMENTS = ("pretrained", "model", "model_version", "model_name", "model_id", "model_path")
_PATH_ARGUMENT = re.compile(
    r"pretrained|model|peft|delta|lora|adapter|checkpoint|ckpt|prompt|template"
)
_LOG_ENDINGS = (".log", ".out", ".err", ".jsonl", "_results.json")
_ARCHITECTURE = ("model_type", "architectures", "version")
_CONFIGS = ("config.json", "adapter_config.json", "tokenizer_config.json")
_MOST_OBJECTS = 200_000


def describe(lm: Any, backend: Any, model_args: Any) -> Model:
    """`backend` and `model_args` are as given to `simple_evaluate`, where `backend` may be `lm`."""
    owners = (lm, getattr(lm, "client", None), getattr(lm, "model", None))
    secrets.remember([{"api_key": getattr(owner, "api_key", "")} for owner in owners])
    arguments = public_arguments(model_args)
    names = [arguments.get(name) for name in _NAME_ARGUMENTS]
    names += [getattr(lm, name, None) for name in _NAME_ARGUMENTS]
    names += [getattr(getattr(owner, "config", None), "_name_or_path", None) for owner in owners]
    name = next((name for name in names if name and isinstance(name, str)), type(lm).__name__)

    checkpoint = vars(lm).get("checkpoint") if is_mmad_hf(lm) else None
    files = _of_checkpoint(name, checkpoint) if checkpoint else _of_arguments(name, arguments)
    is_object = not isinstance(backend, str)
    plain = {k: v for k, v in vars(lm).items() if isinstance(v, str | int | float) and k[0] != "_"}
    return replace(
        files,
        backend=f"{type(lm).__module__}.{type(lm).__name__}" if is_object else backend,
        arguments=arguments,
        attributes=secrets.redact(plain) if is_object else {},
        # The address may come from the environment, and another server may hold other weights.
        server=secrets.redact(str(getattr(getattr(lm, "client", None), "base_url", ""))),
        config=files.config or _architecture_in_memory(owners),
        system_file=_text_of(str(arguments.get("system_prompt", ""))),
    )


def weights_of(lm: Any, model: Model, is_object: bool) -> Weights:
    """How far the description vouches for the weights."""
    if is_object and _holds_tensors([x for name, x in vars(lm).items() if name != "task_dict"]):
        return "in memory"
    is_whole = model.revision and (model.base_revision or not model.base)
    # A revision may also be that of a prompt's file, or of a server's model that is here too.
    is_here = is_mmad_hf(lm) or _is_here(model.name, str(model.arguments.get("revision", "main")))
    is_served = model.server or is_api(lm)
    return "known" if is_whole and is_here and not (is_object or is_served) else "hidden"


def _is_here(name: str, revision: str) -> bool:
    return os.path.exists(os.path.expanduser(name)) or bool(_commit(name, revision))


def _of_checkpoint(name: str, checkpoint: Any) -> Model:
    """mmad_hf knows what it loaded. An adapter names the model, as in the host's results."""
    top, *below = checkpoint.locations
    own = [top, checkpoint.processor] if checkpoint.processor else [top]
    return Model(
        name=name if os.path.expanduser(name) == top.name else top.name,  # As it was typed.
        revision=_revision(own),
        base=checkpoint.weights.name if below else None,
        base_revision=_revision(below),
        config=_architecture(checkpoint.weights.name, checkpoint.weights.revision),
    )


def _of_arguments(name: str, arguments: dict[str, Any]) -> Model:
    paths = [name, *(str(value) for key, value in arguments.items() if _PATH_ARGUMENT.search(key))]
    revision = str(arguments.get("revision", "main"))
    base = _base_of(name, revision) or next(filter(None, map(_base_of, paths[1:])), None)
    return Model(
        name=name,
        revision=_fingerprint(paths) or _commit(name, revision),
        base=base,
        base_revision=base and (_fingerprint([base]) or _commit(base)),
        config=_architecture(name, revision) or (_architecture(base) if base else {}),
    )


def _revision(sources: list[Any]) -> str | None:
    revisions = [_fingerprint([x.name]) or _commit(x.name, x.revision) for x in sources]
    return "+".join(map(str, revisions)) if revisions and all(revisions) else None


def _architecture(name: str, revision: str = "main") -> dict[str, Any]:
    path = _file_of(name, "config.json", revision)
    stated = _read_json(path) if path else {}
    return {key: stated[key] for key in _ARCHITECTURE if key in stated}


def _architecture_in_memory(owners: tuple[Any, ...]) -> dict[str, Any]:
    kinds = (getattr(getattr(owner, "config", None), "model_type", None) for owner in owners)
    return next(({"model_type": kind} for kind in kinds if kind and isinstance(kind, str)), {})


def _holds_tensors(objects: list[Any]) -> bool:
    """At any depth, as in `self.pipe.model`. Modules and classes lead to the whole process."""
    seen: set[int] = set()
    while objects and len(seen) < _MOST_OBJECTS:
        item = objects.pop()
        if id(item) in seen or issubclass(type(item), type | ModuleType):
            continue
        if issubclass(type(item), torch.nn.Module | torch.Tensor):
            return True
        seen.add(id(item))
        objects += item.__closure__ or () if type(item) is FunctionType else gc.get_referents(item)
    return bool(objects)


def _base_of(name: str, revision: str = "main") -> str | None:
    path = _file_of(name, "adapter_config.json", revision)
    return _read_json(path).get("base_model_name_or_path") if path else None


def _commit(name: str, revision: str = "main") -> str | None:
    paths = (_file_of(name, file, revision) for file in _CONFIGS)
    return next((path.parent.name for path in paths if path), None)


def _file_of(name: str, file: str, revision: str = "main") -> Path | None:
    """A checkpoint's file, from its folder or the Hub cache. Uses no network."""
    if os.path.isfile(local := os.path.join(os.path.expanduser(name), file)):
        return Path(local)
    try:
        cached = try_to_load_from_cache(name, file, revision=revision)
    except HFValidationError:
        return None
    return Path(cached) if isinstance(cached, str) else None


def _text_of(name: str) -> str:
    return Path(name).read_text(errors="replace").strip() if os.path.isfile(name) else ""


def _read_json(path: Path) -> dict[str, Any]:
    return json.loads(path.read_bytes())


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
    return f"{LOCAL_FILES}{digest[:16]}" if files else None
