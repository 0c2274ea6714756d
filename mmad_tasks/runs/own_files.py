"""Reading the two files that a live run writes: its records file and the host's samples log."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from mmad_tasks.boxes.formats import FORMATS
from mmad_tasks.boxes.parsing import PARSER_VERSION
from mmad_tasks.questions.matching import MATCHER_VERSION
from mmad_tasks.questions.question import SUBTASK_OF_TYPE, Question
from mmad_tasks.core.run import BoxQuery, Item, Record, Run, RunInfo, score
from mmad_tasks.dataset.annotations import Corners, forward_slashes
from mmad_tasks.dataset.json_files import json_lines, validated
from mmad_tasks.runs.run_files import FORMAT
from mmad_tasks.errors import MMADError, log

_MAX_SIDE = 100_000  # Pixels. The IoU holds a row of the image in memory.


def find_info(text: str, path: Path) -> RunInfo | None:
    """What the run says about itself, or None if the file is not one of ours."""
    header = _header(text, path)
    return header[0] if header else None


def read_own(text: str, path: Path, box_format: str | None) -> Run | None:
    """The run with its replies read afresh, or None if the file is not one of ours."""
    if not (header := _header(text, path)):
        return None
    info, expected, header_line = header
    if box_format and info.protocol.asks == "boxes":
        info = _signed(replace(info, box_format=box_format))

    records = []
    lines: dict[object, int] = {}
    for line, row in json_lines(text, path):
        if line == header_line and "mmad_format" in row:
            continue
        where = f"{path}, line {line}"
        record = _record(row, info, where)
        place = (record.number, record.rotation) if isinstance(record, Question) else None
        if (first := lines.setdefault((record.image, place), line)) != line:
            raise MMADError(f"{where}: a duplicate of line {first} ({record.image}). Remove one.")
        records.append(record)

    if not records or len(records) > expected:
        raise MMADError(
            f"{path}, line {header_line}: the run has {expected:,} records, but the file holds "
            f"{len(records):,}. Use the file as the run wrote it."
        )
    if len(records) < expected:
        log.info("%s holds only %d of its run's %d records.", path, len(records), expected)
    return Run(info, records)


def _header(text: str, path: Path) -> tuple[RunInfo, int, int] | None:
    """The run's information, its number of records, and the line that gives them."""
    in_samples_log = False
    for line, row in json_lines(text, path):
        if not isinstance(row, dict) or not row.keys() & {"mmad_format", "mmad"}:
            break
        in_samples_log = True
        if (header := row if "mmad_format" in row else row.get("mmad_run")) is not None:
            return *_checked_header(header, f"{path}, line {line}"), line
    if in_samples_log:
        raise MMADError(
            f"{path}: no line has mmad_run, which names the task and its settings. The log's "
            "first line is lost: use a whole copy, or the records file beside it."
        )
    return None


def _checked_header(value: Any, where: str) -> tuple[RunInfo, int]:
    header = validated(dict[str, Any], value, where)
    if header.get("mmad_format") != FORMAT:
        raise MMADError(
            f"{where}: the file has format {header.get('mmad_format')!r}, and this version reads "
            f"format {FORMAT}. Upgrade mmad-tasks."
        )
    info = validated(RunInfo, header, where)
    if info.protocol.asks == "boxes" and info.box_format not in FORMATS:
        raise MMADError(f"{where}: box_format must be one of {', '.join(FORMATS)}.")
    return _signed(info), validated(int, header.get("records"), f"{where}: records")


def _signed(info: RunInfo) -> RunInfo:
    """The signature as it is once today's code has read the replies."""
    today = {"matcher": MATCHER_VERSION, "parser": PARSER_VERSION, "format": info.box_format}
    pattern = rf"(?<=\|)({'|'.join(today)}):[^|]*"
    signature = re.sub(pattern, lambda field: f"{field[1]}:{today[field[1]]}", info.signature)
    return replace(info, signature=signature)


def _record(row: Any, info: RunInfo, where: str) -> Record:
    """The line's item and reply, scored. The verdict stored with them is never trusted."""
    if not isinstance(row, dict) or "mmad_format" in row:
        raise MMADError(f"{where}: not a record. A file holds one run: do not join files.")
    fields, reply_key = (row["mmad"], "filtered_resps") if "mmad" in row else (row, "reply")
    if reply_key not in row:
        raise MMADError(f"{where}: {reply_key} is missing. Use the file as the run wrote it.")
    item: Item = (
        _query(fields, where) if info.protocol.asks == "boxes" else _question(fields, where)
    )
    if "\\" in item.image + "".join(item.references):
        references = tuple(map(forward_slashes, item.references))
        item = replace(item, image=forward_slashes(item.image), references=references)
    reply, cut_off = row[reply_key], fields.get("cut_off", False)
    if not isinstance(reply, str | None) or not isinstance(cut_off, bool):
        raise MMADError(f"{where}: {reply_key} must be text or null, and cut_off true or false.")
    return score(item, reply, cut_off, info.box_format)


def _question(fields: Any, where: str) -> Question:
    question = validated(Question, fields, where)
    if question.question_type not in SUBTASK_OF_TYPE:
        raise MMADError(f"{where}: {question.question_type!r} is not a type of MMAD question.")
    letters = question.options.keys()
    if question.answer not in letters or question.stored_letters.keys() != letters:
        raise MMADError(f"{where}: answer and stored_letters must use the letters of options.")
    return question


def _query(fields: Any, where: str) -> BoxQuery:
    query = validated(BoxQuery, fields, where)
    if not all(0 < side <= _MAX_SIDE for side in query.size + query.sent_size):
        raise MMADError(f"{where}: size and sent_size must be from 1 to {_MAX_SIDE:,} pixels.")
    validated(list[Corners], query.true_boxes, f"{where}: true_boxes")
    return query
