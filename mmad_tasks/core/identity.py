"""What makes a run the run that it is: everything that can move its score."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import PureWindowsPath
from typing import Any, Literal

from mmad_tasks import secrets
from mmad_tasks.core.protocol import Protocol
from mmad_tasks.core.request import Generation, Size, canonical

# These set how quickly replies come, so a user may change them between the attempts of one run.
_PACE_ARGUMENT = re.compile(
    r"num_concurrent|num_cpus|(max_)?batch_size\w*|timeout|max_retries|retry_\w+|adaptive_\w+"
    r"|prefix_\w+|httpx_trust_env|device(_map)?|cache_gib|threads|gpu_memory_utilization"
    r"|(tensor|data)_parallel_size|max_num_seqs"
)
LOCAL_FILES = "files-"  # The start of a revision that is a fingerprint of local files.


@dataclass(frozen=True, kw_only=True)
class Model:
    """Who answered. No field holds a secret."""

    name: str
    backend: str = ""
    arguments: dict[str, Any] = field(default_factory=dict)
    attributes: dict[str, Any] = field(default_factory=dict)  # For a back end given as an object.
    revision: str | None = None  # A Hub commit, or a fingerprint of local files.
    base: str | None = None  # The model under an adapter.
    base_revision: str | None = None
    server: str = ""
    config: dict[str, Any] = field(default_factory=dict)  # What it says of its architecture.
    system_file: str = ""  # The text of the file that the argument system_prompt names.

    @property
    def short_name(self) -> str:
        """Of a local checkpoint only the last folder, since the rest is private."""
        path = PureWindowsPath(self.name)  # Knows both separators.
        has_local_files = (self.revision or "").startswith(LOCAL_FILES)
        is_path = path.root or self.name.startswith(("~", ".")) or has_local_files
        return path.name if is_path else self.name

    def deciding_arguments(self) -> dict[str, Any]:
        return {
            name: value
            for name, value in (self.attributes | self.arguments).items()
            if not _PACE_ARGUMENT.fullmatch(name) and not secrets.is_secret(name)
        }


@dataclass(frozen=True, kw_only=True)
class Identity:
    """A field is None where it does not bear on the task, or is not known."""

    task: str
    version: str | None = None
    protocol: Protocol
    origin: Literal["live", "official"] = "live"  # "official" is a file of the authors' runners.

    # The data: hashes of the annotation file, the knowledge file and the anomaly maps.
    data_sha256: str | None = None
    texts_sha256: str | None = None
    maps_sha256: str | None = None
    images: str | None = None  # A digest of the names and sizes of the image files.
    sources: tuple[str, ...] | None = None  # Empty for all.
    split: str | None = None  # Names the images that a list left of the task's.
    limit: int | None = None
    offset: int = 0

    # How it is shown and read.
    seed: int | str | None = None
    max_pixels: int | None = None
    box_size: int | str | None = None
    box_format: str | None = None
    box_format_from: Literal["setting", "probe", "family"] | None = None
    resized: tuple[tuple[Size, Size], ...] = ()  # Sizes sent, with what the processor made of them.
    box_hint: str = ""  # A sentence on the format, for models that have none of their own.
    encoding: str | None = None  # Of the images sent to a server, if not PNG.
    encoding_quality: str = ""
    interleaved: bool = True  # False if the back end got the images first.
    system_turn: bool = True  # False if it got the system message at the start of the user turn.
    reasoning_tags: tuple[tuple[str, str], ...] = ()  # A task file's own pairs of delimiters.
    readers: dict[str, int] = field(default_factory=dict)  # The versions of what reads replies.

    model: Model
    generation: Generation = field(default_factory=dict)  # As it took effect.

    # What an official file leaves open.
    shots_known: bool = True
    missing: int | None = None  # Images with no prediction.

    @property
    def is_live(self) -> bool:
        return self.origin == "live"

    @property
    def signature(self) -> str:
        """One line for people to read. It leaves out the model, its generation and the limit."""
        return "|".join(f"{name}:{value}" for name, value in self._signed().items())

    def facts(self) -> dict[str, str]:
        """Runs with equal facts are repeats of one run."""
        facts = {
            "task": self.task,
            **vars(self.protocol),  # A signature leaves out the defaults.
            **self._signed(),
            **self.model_facts(),
            **{f"gen_kwargs.{name}": value for name, value in canonical(self.generation).items()},
            "system_turn": None if self.system_turn else False,
            "reasoning_tags": self.reasoning_tags or None,
            "images": self.images,
            "limit": self.limit,
            "offset": self.offset,
        }
        return {name: _text(value) for name, value in facts.items() if value not in (None, "")}

    def model_facts(self) -> dict[str, Any]:
        """The facts that decide a reply, beside the request itself."""
        model, arguments = self.model, self.model.deciding_arguments()
        return {
            "model": model.name,
            "backend": model.backend,
            "revision": model.revision,
            "base": model.base,
            "base_revision": model.base_revision,
            "server": model.server,
            **{f"model_args.{name}": value for name, value in arguments.items()},
            "interleaved": self.interleaved,
            "encode": self._signed().get("encode"),
        }

    def _signed(self) -> dict[str, Any]:
        shots = self.protocol.shots if self.shots_known else "unknown"
        hashes = {"data": self.data_sha256, "texts": self.texts_sha256, "maps": self.maps_sha256}
        fields = {
            "task": self.task,
            "v": self.version,
            **(self.protocol.signed() if self.is_live else {"shots": shots}),
            **{name: sha256 and sha256[:12] for name, sha256 in hashes.items()},
            "sources": None if self.sources is None else ",".join(self.sources) or "all",
            "split": self.split,
            "seed": self.seed,
            "pixels": self.max_pixels,
            **({"size": self.box_size} if self.box_size else {}),
            "format": self.box_format,
            **self.readers,
            "encode": self.encoding and self.encoding + self.encoding_quality,
            "missing": self.missing,
        }
        return {name: value for name, value in fields.items() if value is not None}


def _text(value: object) -> str:
    """A flag gives 1.0 where a task file gives 1."""
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def differing_facts(identities: Sequence[Identity]) -> dict[str, list[str]]:
    """The facts on which runs disagree, with each run's value, or "-" if it states none."""
    facts = [identity.facts() for identity in identities]
    values = {name: [each.get(name, "-") for each in facts] for run in facts for name in run}
    return {name: listed for name, listed in values.items() if len(set(listed)) > 1}
