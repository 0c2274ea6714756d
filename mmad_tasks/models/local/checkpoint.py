"""Which folders or Hub repositories make up a checkpoint, as trainers leave them."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from safetensors import SafetensorError
from transformers.utils import cached_file

from mmad_tasks.errors import MMADError

_WEIGHTS = ("model*.safetensors", "pytorch_model*.bin")


@dataclass(frozen=True)
class Location:
    """A folder or a Hub repository. As text, it is the argument that led to it."""

    argument: str
    name: str
    revision: str = "main"

    @classmethod
    def given(cls, argument: str, name: object, revision: object = "main") -> "Location":
        # No shell expands pretrained=~/model.
        return cls(argument, os.path.expanduser(str(name)), str(revision))

    def file(self, name: str) -> Path | None:
        try:
            path = cached_file(self.name, name, revision=self.revision)
        except (OSError, ValueError):  # If it is the repository that is missing, loading says so.
            return None
        return Path(path) if path else None

    def __str__(self) -> str:
        return f"{self.argument}={self.name}"


@dataclass(frozen=True)
class Checkpoint:
    weights: Location
    adapters: tuple[Location, ...] = ()  # In the order in which they were trained.
    processor: Location | None = None

    @property
    def locations(self) -> list[Location]:
        """The model's own, with the one that was trained last first."""
        return [*reversed(self.adapters), self.weights]


def find_checkpoint(
    pretrained: object, revision: object, peft: object, processor: object
) -> Checkpoint:
    found = Checkpoint(Location.given("pretrained", pretrained, revision))
    while base := _base_of(found.weights):
        if base.name in (location.name for location in found.locations):
            raise MMADError(f"The adapter {base.name} is its own base. Give pretrained=BASE too.")
        found = Checkpoint(base, (found.weights, *found.adapters))
    added = Location.given("peft", peft)
    if peft and Path(added.name).resolve() not in (Path(x.name).resolve() for x in found.adapters):
        found = replace(found, adapters=(*found.adapters, added))
    return replace(found, processor=Location.given("processor", processor) if processor else None)


@contextmanager
def reading(location: Location, fix: str) -> Iterator[None]:
    """Turns what the libraries raise about a checkpoint's files into one message."""
    try:
        yield
    except (OSError, ValueError, ImportError, SafetensorError) as error:
        raise MMADError(f"mmad_hf cannot load {location}: {first_line(error)}\n{fix}") from error


def first_line(error: Exception) -> str:
    """The rest often lists every architecture or operator there is."""
    return str(error).strip().partition("\n")[0]


def _base_of(location: Location) -> Location | None:
    """None unless the location holds an adapter and no whole model."""
    if not (path := location.file("adapter_config.json")):
        return None
    fix = f"Name the base model yourself: pretrained=BASE,peft={location.name}."
    with reading(location, fix):
        config = json.loads(path.read_bytes())
    name, revision = config.get("base_model_name_or_path"), config.get("revision") or "main"
    if any(file for pattern in _WEIGHTS for file in path.parent.glob(pattern)):
        if Path(str(name)).resolve() != Path(location.name).resolve():
            raise MMADError(
                f"{location} holds both a whole model and an adapter for {name}, which may be "
                "merged into it already. Move the adapter_ files to a folder of their own, and "
                "name that in peft= unless they are merged."
            )
        return None  # Published with an adapter for itself, which transformers applies.
    base = Location.given("pretrained", name, revision)
    if not name or not (base.file("config.json") or base.file("adapter_config.json")):
        raise MMADError(f"{location} is an adapter whose base model, {name}, is not found. {fix}")
    return base
