"""From the path that a user names to scored runs: which files are meant, and of which kind."""

import json
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import asdict, replace
from pathlib import Path

from mmad_tasks.benchmark.records import Run
from mmad_tasks.data import official_files, own_files
from mmad_tasks.data.json_files import json_lines, parse_json, read_text
from mmad_tasks.data.run_files import RECORDS, UNFINISHED
from mmad_tasks.errors import MMADError, log

# A full run's samples log has about 60 MB, and about 400 MB if every reply has 2,048 tokens.
MAX_RUN_BYTES = 2_000_000_000

_SAMPLES, _RESULTS = "_samples_", "_results.json"  # Parts of the host's file names.
_KINDS = (
    "Give an lmms-eval output folder, a records file or samples log of an MMAD task, an official "
    "answers file, or an official box-prediction file."
)
_CARRY_ON = "Run the same lmms_eval command again to finish it."


def read_runs(path: Path, box_format: str | None = None) -> list[Run]:
    """Every distinct run at a path, scored afresh. `box_format` replaces that of our box runs."""
    return [_read_file(file, box_format) for file in run_paths(path)]


def read_run(path: Path, box_format: str | None = None) -> Run:
    """The one run at a path, scored afresh."""
    files = run_paths(path)
    if len(files) > 1:
        raise MMADError(
            f"{path} holds {len(files)} runs that differ in task, model or settings. Name one:"
            + "".join(f"\n  {file}" for file in files)
        )
    run = _read_file(files[0], box_format)
    if box_format and run.info.box_format != box_format:
        raise MMADError(f"{files[0]} holds no box replies to read again. Drop --box-format.")
    return run


def run_paths(path: Path) -> list[Path]:
    """The file of each distinct run that a folder, a results file or any other file stands for."""
    if path.is_dir():
        files = _newest(path.rglob("*.jsonl"))
        unfinished = ", ".join(map(str, sorted(path.rglob(f"{UNFINISHED}*.jsonl"))))
        if unfinished and not files:
            raise MMADError(f"{path} holds only an unfinished run ({unfinished}). {_CARRY_ON}")
        if unfinished:
            log.info("Left out the saved replies of an unfinished run: %s", unfinished)
        if not files:
            raise MMADError(f"{path} holds no finished run of an MMAD task. {_KINDS}")
        return files
    if path.is_file() and path.name.endswith(_RESULTS):
        stamp = path.name.removesuffix(_RESULTS)
        beside = (file for file in path.parent.glob("*.jsonl") if file.name.startswith(stamp))
        if files := _newest(beside):
            return files
    return [path]


def _newest(candidates: Iterable[Path]) -> list[Path]:
    """One file for each distinct run. Only the first line of each candidate is parsed."""
    repeats: dict[str, dict[str, Path]] = defaultdict(dict)
    # A records file and a samples log of one date are one run. The smaller records file wins.
    for file in sorted(candidates, key=lambda file: (RECORDS not in file.name, file)):
        if RECORDS not in file.name and _SAMPLES not in file.name:
            continue
        if info := own_files.find_info(_text(file), file):
            # Where the data lay and which versions ran do not make another experiment.
            identity = asdict(replace(info, date="", versions={}, settings={}))
            repeats[json.dumps(identity, sort_keys=True)].setdefault(info.date, file)
    for by_date in repeats.values():
        if len(by_date) > 1:
            log.info("Took the newest of %d repeats: %s", len(by_date), by_date[max(by_date)])
    return sorted(by_date[max(by_date)] for by_date in repeats.values())


def _read_file(path: Path, box_format: str | None) -> Run:
    if path.name.startswith(UNFINISHED):
        raise MMADError(f"{path} holds the saved replies of an unfinished run. {_CARRY_ON}")
    text = _text(path)
    start = text[:1000].lstrip()
    if start.startswith("["):
        return official_files.read_answers(text, path)
    if start.partition("\n")[0].strip() == "{":  # One object over many lines, so not JSON Lines.
        line, first = 1, parse_json(text, path)
    else:
        line, first = next(json_lines(text, path))
    keys = first.keys() if isinstance(first, dict) else set()
    if keys & {"image_path", "pred_boxes"}:
        return official_files.read_predictions(text, path)
    if "results" in keys:
        raise MMADError(
            f"{path} holds only totals, and no records of an MMAD task with its time stamp lie "
            f"beside it. {_KINDS}"
        )
    if run := own_files.read_own(text, path, box_format):
        return run
    raise MMADError(f"{path}, line {line}: not the start of an MMAD run. {_KINDS}")


def _text(path: Path) -> str:
    text = read_text(path, MAX_RUN_BYTES)
    if not text or text.isspace():
        raise MMADError(f"{path} is empty. {_KINDS}")
    return text
