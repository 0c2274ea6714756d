"""Opening what release 0.1 stored: the headers and records of its runs."""

import re
from typing import Any

from mmad_tasks.boxes.families import family_of
from mmad_tasks.core.reply_text import is_failure
from mmad_tasks.runs.run import RunInfo

_NUMBERS = {"seed": "seed", "max_pixels": "pixels", "box_size": "size"}
_SETTLED_ANEW = ("v", "format", "gen_kwargs.do_sample")  # Facts that today's rules may change.
_WORDS = {"version": "v", "texts_sha256": "texts", "maps_sha256": "maps"}


def upgraded_header(header: dict[str, Any]) -> dict[str, Any]:
    """Format 1 kept some of the identity only in its signature."""
    signed = dict(re.findall(r"\|(\w+):([^|]*)", str(header.get("signature"))))
    added: dict[str, Any] = {name: signed.get(field) for name, field in _WORDS.items()}
    for name, field in _NUMBERS.items():
        added[name] = int(text) if (text := signed.get(field, "")).isdecimal() else text or None
    added["sources"] = [name for name in signed.get("sources", "all").split(",") if name != "all"]
    if encoding := re.fullmatch(r"([A-Z]+)(\d*)", signed.get("encode", "")):
        added["encoding"], added["encoding_quality"] = encoding.groups()
    model, box_format = header.get("model"), header.get("box_format")
    if box_format and isinstance(model, dict):
        added["box_hint"] = hint_of(str(model.get("name")), model.get("revision"), str(box_format))
    return header | added


def hint_of(name: str, revision: object, box_format: str) -> str:
    """Only API models got a sentence on the box format, and they have no checkpoint revision."""
    family = None if revision else family_of(name)
    return family.hint_for(box_format) if family else ""


def upgraded_record(fields: dict[str, Any]) -> dict[str, Any]:
    """Format 1 told a failed request only by its text."""
    reply = fields["reply"]
    if isinstance(reply, str | None) and is_failure(reply):
        return fields | {"reply": reply or "The back end returned no text.", "failure": "failed"}
    return fields


def is_finished_by(old: RunInfo, new: RunInfo) -> bool:
    """Whether `new` resumed a run of release 0.1, whose identity lacks some of today's facts."""
    if old.images or not new.reused or new.date <= old.date:
        return False
    facts = new.facts()
    return all(facts.get(name) == x for name, x in old.facts().items() if name not in _SETTLED_ANEW)
