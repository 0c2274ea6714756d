"""Opening what release 0.1 stored: the headers and records of runs, and saved replies."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

from mmad_tasks.boxes.families import family_of
from mmad_tasks.boxes.formats import FORMATS
from mmad_tasks.core.digest import digest
from mmad_tasks.core.identity import Identity
from mmad_tasks.core.reply_text import is_failure
from mmad_tasks.core.request import NO_TEMPERATURE, Item, Response
from mmad_tasks.dataset.annotations import forward_slashes
from mmad_tasks.questions.question import Question
from mmad_tasks.runs.run import RunInfo
from mmad_tasks.runs.run_files import UNFINISHED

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
        added["box_hint"] = _hint(str(model.get("name")), model.get("revision"), str(box_format))
    return header | added


def _hint(name: str, revision: object, box_format: str) -> str:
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


def saved_replies(folder: Path, identity: Identity) -> Iterator[Path]:
    """The run's unfinished files. A name holds a digest of all that had to be the same."""
    model = identity.model
    readers = dict.fromkeys(identity.readers, 1)
    factors = {name: getattr(model, name) for name in ("name", "backend", "revision", "server")}
    same = {
        "model": factors | {"arguments": model.deciding_arguments()},
        "interleaved": identity.interleaved,
    }
    generation = {name: x for name, x in identity.generation.items() if name != "reasoning_limit"}
    # The name has the limit as it was typed, and the settings as the back end took them.
    fractions = [n / 1000 for n in range(1, 1000)] if identity.limit else []
    limits = (identity.limit or 0, -1, *fractions)
    # The probe may have overruled the family's format since, which leaves the prompt as it was.
    formats = [x for x in FORMATS if _hint(model.name, model.revision, x) == identity.box_hint]
    then = (
        replace(identity, version="1", readers=readers, box_format=x)
        for x in (formats if identity.box_format else [None])
    )
    files = {path.stem[-16:]: path for path in folder.glob(f"{UNFINISHED}{identity.task}_*.jsonl")}
    ways = product([x.signature for x in then], limits, ({}, NO_TEMPERATURE))
    for signature, limit, changed in ways if files else ():
        chosen = {"signature": signature, "chosen": [float(limit), float(identity.offset)]}
        if path := files.get(digest([1, same | chosen | {"generation": generation | changed}])):
            yield path


def reordered_questions(path: Path) -> set[tuple[str, int]]:
    """Release 0.1 sorted the options by their letters. These questions list them in another order,
    which is kept today, so a saved letter may now stand for another option.
    """
    return {
        (forward_slashes(key), n)
        for key, entry in json.loads(path.read_bytes()).items()
        for n, question in enumerate(entry.get("conversation", ()))
        if list(question["Options"]) != sorted(question["Options"])
    }


def is_among(item: Item, questions: set[tuple[str, int]]) -> bool:
    return isinstance(item, Question) and (item.image, item.number) in questions


def saved_lines(path: Path) -> Iterator[tuple[int, Response, str]]:
    """Each reply, with its item's place in the annotation file's order and when it arrived."""
    for line in path.read_bytes().splitlines():
        try:
            saved = json.loads(line)
        except ValueError:
            continue  # A crash tore this line.
        response = Response(reply=saved["reply"], cut_off=saved["cut_off"], **saved["tokens"] or {})
        yield saved["index"], response, saved["time"]
