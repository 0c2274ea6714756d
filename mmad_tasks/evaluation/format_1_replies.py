"""The saved replies of a run that release 0.1 left unfinished."""

import json
from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from pathlib import Path

from mmad_tasks.boxes.formats import FORMATS
from mmad_tasks.core.digest import digest
from mmad_tasks.core.identity import Identity
from mmad_tasks.core.request import NO_TEMPERATURE, Item, Response
from mmad_tasks.dataset.annotations import forward_slashes
from mmad_tasks.evaluation.job import Job
from mmad_tasks.evaluation.saved_replies import Saved, SavedFile
from mmad_tasks.questions.question import Question
from mmad_tasks.runs.format_1 import hint_of
from mmad_tasks.runs.run_files import UNFINISHED


def unfinished(job: Job, folder: Path) -> Iterator[SavedFile]:
    by_place = {request.item.place: request for request in job.requests}
    limit = job.info.generation["max_new_tokens"]
    for path in _paths(folder, job.info):
        lines = list(_lines(path))
        # Under the same --limit, release 0.1 chose other questions.
        only_ours = all(job.plan.in_file_order[line[0]].place in by_place for line in lines)
        reordered = _reordered_questions(job.plan.path)
        replies = {
            request: Saved(response, time)
            for index, response, time in lines
            if (request := by_place.get(job.plan.in_file_order[index].place))
            and not (response.cut_off and request.limit_for(response) > limit)
            and not _is_among(request.item, reordered)
        }
        yield SavedFile(path, replies, only_ours, vouched=False)


def _paths(folder: Path, identity: Identity) -> Iterator[Path]:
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
    formats = [x for x in FORMATS if hint_of(model.name, model.revision, x) == identity.box_hint]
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


def _reordered_questions(path: Path) -> set[tuple[str, int]]:
    """Release 0.1 sorted the options by their letters. These questions list them in another order,
    which is kept today, so a saved letter may now stand for another option.
    """
    return {
        (forward_slashes(key), n)
        for key, entry in json.loads(path.read_bytes()).items()
        for n, question in enumerate(entry.get("conversation", ()))
        if list(question["Options"]) != sorted(question["Options"])
    }


def _is_among(item: Item, questions: set[tuple[str, int]]) -> bool:
    return isinstance(item, Question) and (item.image, item.number) in questions


def _lines(path: Path) -> Iterator[tuple[int, Response, str]]:
    """Each reply, with its item's place in the annotation file's order and when it arrived."""
    for line in path.read_bytes().splitlines():
        try:
            saved = json.loads(line)
        except ValueError:
            continue  # A crash tore this line.
        response = Response(reply=saved["reply"], cut_off=saved["cut_off"], **saved["tokens"] or {})
        yield saved["index"], response, saved["time"]
