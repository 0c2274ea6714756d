"""A run on the disk: a line of RunInfo, then a line for each record."""

import itertools
import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

from mmad_tasks.core.digest import digest
from mmad_tasks.core.writing import write_whole
from mmad_tasks.runs.run import Run

FORMAT = 2
RECORDS = "_records_"  # Between the time stamp and the task, in a finished run's file name.
UNFINISHED = "unfinished_"  # The start of the name of a run's saved replies.


def header(run: Run) -> dict[str, Any]:
    counted = {"mmad_format": FORMAT, "records": len(run.records)}
    fields = asdict(run.info)
    # An object's attribute may hold a key under any name.
    fields["model"]["attributes"] = {x: digest(y) for x, y in run.info.model.attributes.items()}
    return counted | {"signature": run.info.signature} | fields


def write_run(run: Run, folder: Path, stamp: str) -> Path:
    # The host's time stamp is the same for every call of simple_evaluate in one process.
    stamps = (f"{stamp}-{n}" if n > 1 else stamp for n in itertools.count(1))
    paths = (folder / f"{stamp}{RECORDS}{run.info.task}.jsonl" for stamp in stamps)
    path = next(path for path in paths if not path.exists())
    lines = (header(run), *map(vars, run.records))
    write_whole(path, "".join(json.dumps(line, default=str) + "\n" for line in lines))
    return path
