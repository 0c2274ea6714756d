"""Reading the two files that a live run writes: its records file and the host's samples log."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from mmad_tasks.core.kind import Record
from mmad_tasks.core.request import Response
from mmad_tasks.dataset.annotations import forward_slashes
from mmad_tasks.dataset.json_files import json_lines, naming, validated
from mmad_tasks.errors import MMADError, log
from mmad_tasks.kinds import kind_of
from mmad_tasks.runs import format_1
from mmad_tasks.runs.run import Run, RunInfo
from mmad_tasks.runs.run_files import FORMAT


@dataclass(frozen=True)
class Header:
    info: RunInfo
    format: int
    records: int
    line: int


def find_header(text: str, path: Path) -> Header | None:
    """What the run says about itself, or None if the file is not one of ours."""
    in_samples_log = False
    for line, row in json_lines(text, path):
        if not isinstance(row, dict) or not row.keys() & {"mmad_format", "mmad"}:
            break
        in_samples_log = True
        if (header := row if "mmad_format" in row else row.get("mmad_run")) is not None:
            return _header(header, line, f"{path}, line {line}")
    if in_samples_log:
        raise MMADError(
            f"{path}: no line has mmad_run, which names the task and its settings. The log's "
            "first line is lost: use a whole copy, or the records file beside it."
        )
    return None


def read_own(text: str, path: Path, box_format: str | None) -> Run | None:
    """The run with its replies read afresh, or None if the file is not one of ours."""
    if not (header := find_header(text, path)):
        return None
    if box_format and header.info.box_format:
        info = replace(header.info, box_format=box_format, box_format_from="setting")
        header = replace(header, info=info)

    records = []
    lines: dict[object, int] = {}
    for line, row in json_lines(text, path):
        if line == header.line and "mmad_format" in row:
            continue
        where = f"{path}, line {line}"
        record = _record(row, header, where)
        if (first := lines.setdefault(record.place, line)) != line:
            raise MMADError(f"{where}: a duplicate of line {first} ({record.image}). Remove one.")
        records.append(record)

    if not records or len(records) > header.records:
        raise MMADError(
            f"{path}, line {header.line}: the run has {header.records:,} records, but the file "
            f"holds {len(records):,}. Use the file as the run wrote it."
        )
    if len(records) < header.records:
        log.info("%s holds only %d of its run's %d records.", path, len(records), header.records)
    return Run(header.info, records)


def _header(value: Any, line: int, where: str) -> Header:
    fields = validated(dict[str, Any], value, where)
    version = fields.get("mmad_format")
    if version not in (1, FORMAT):
        raise MMADError(
            f"{where}: the file has format {version!r}, and this version reads formats up to "
            f"{FORMAT}. Upgrade mmad-tasks."
        )
    info = validated(RunInfo, format_1.upgraded_header(fields) if version == 1 else fields, where)
    info = replace(info, readers=kind_of(info.protocol).readers)  # Today's code reads the replies.
    return Header(info, version, validated(int, fields.get("records"), f"{where}: records"), line)


def _record(row: Any, header: Header, where: str) -> Record:
    """The line's item and response, scored. The verdict stored with them is never trusted."""
    if not isinstance(row, dict) or "mmad_format" in row:
        raise MMADError(f"{where}: not a record. A file holds one run: do not join files.")
    reply_key = "filtered_resps" if "mmad" in row else "reply"
    if reply_key not in row:
        raise MMADError(f"{where}: {reply_key} is missing. Use the file as the run wrote it.")
    if "mmad" in row:
        row = {"reply": row[reply_key]} | validated(dict[str, Any], row["mmad"], where)
    if header.format == 1:
        row = format_1.upgraded_record(row)
    kind = kind_of(header.info.protocol)
    item = validated(kind.item_type, row, where)
    if "\\" in item.image + "".join(item.references):
        references = tuple(map(forward_slashes, item.references))
        item = replace(item, image=forward_slashes(item.image), references=references)
    with naming(where):
        return kind.score(item, validated(Response, row, where), header.info)
