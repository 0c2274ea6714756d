"""The MMAD_ environment variables."""

import os
from dataclasses import dataclass
from pathlib import Path

from mmad_tasks.core.image_keys import SOURCES, source_of
from mmad_tasks.errors import MMADError


@dataclass(frozen=True)
class Settings:
    """A field's variable is its name in capitals, after MMAD_."""

    data: Path | None
    sources: tuple[str, ...]  # Empty for all.
    only: Path | None
    exclude: Path | None
    seed: int | str
    max_pixels: int
    box_size: int | str
    box_format: str
    expert_maps: Path | None


def read_settings() -> Settings:
    named = {name.strip().casefold() for name in _text("MMAD_SOURCES").split(",")} - {""}
    known = {folder.casefold(): source_of(folder) for folder in (*SOURCES, "DS-MVTec", "MVTec-AD")}
    sources = {known.get(name, name) for name in named}
    if not sources <= set(SOURCES):
        raise bad_setting("MMAD_SOURCES", f"a comma-separated part of {', '.join(SOURCES)}")
    return Settings(
        data=_path("MMAD_DATA"),
        sources=tuple(name for name in SOURCES if name in sources and sources != set(SOURCES)),
        only=_path("MMAD_ONLY"),
        exclude=_path("MMAD_EXCLUDE"),
        seed=_number("MMAD_SEED", 0, least=0, word="stored"),
        max_pixels=int(_number("MMAD_MAX_PIXELS", 1_048_576, least=1024)),
        box_size=_number("MMAD_BOX_SIZE", 512, least=28, word="official"),
        box_format=_text("MMAD_BOX_FORMAT").lower() or "auto",
        expert_maps=_path("MMAD_EXPERT_MAPS"),
    )


def _text(name: str) -> str:
    return os.environ.get(name, "").strip()


def _path(name: str) -> Path | None:
    return Path(os.path.expanduser(_text(name))).absolute() if _text(name) else None


def _number(name: str, default: int, least: int, word: str = "") -> int | str:
    text = _text(name) or str(default)
    if text.lower() == word:
        return word
    if not text.isdecimal() or len(text) > 20 or int(text) < least:
        either = f", or `{word}`" if word else ""
        raise bad_setting(name, f"a whole number from {least}{either} (the default is {default})")
    return int(text)


def bad_setting(name: str, good: str) -> MMADError:
    return MMADError(f"{name}={_text(name)!r} is not valid. Set it to {good}.")
