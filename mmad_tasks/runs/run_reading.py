"""From the path that a user names to scored runs: which files are meant, and of which kind."""

import glob
import os
import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from more_itertools import unique_everseen

from mmad_tasks.core.identity import differing_facts
from mmad_tasks.dataset.json_files import json_lines, parse_json, read_text
from mmad_tasks.errors import MMADError, log
from mmad_tasks.runs import format_1, official_answers, official_boxes, own_files
from mmad_tasks.runs.run import Run, RunInfo
from mmad_tasks.runs.run_files import RECORDS, UNFINISHED

# A full run's samples log has about 60 MB, and about 400 MB if every reply has 2,048 tokens.
MAX_RUN_BYTES = 2_000_000_000

_SAMPLES, _RESULTS = "_samples_", "_results.json"  # Parts of the host's file names.
_KINDS = (
    "Give an lmms-eval output folder, a records file or samples log of an MMAD task, an official "
    "answers file, or an official box-prediction file."
)
_CARRY_ON = "Run the same lmms_eval command again to finish it."


def run_files_at(*paths: Path) -> list[Path]:
    """One file for every distinct run at each path. A file that is named twice counts once."""
    files = (file for path in paths for file in _files_at(path) or [path])
    return list(unique_everseen(files, os.path.realpath))


def run_at(path: Path, box_format: str | None = None) -> Run:
    """The one run at a path, scored afresh. `box_format` replaces that of a box run of ours."""
    files = _files_at(path)
    if len(files) > 1:
        raise MMADError(
            f"{path} holds {len(files)} runs that differ in task, model or settings. "
            f"`mmad table {path}` shows them together. Name one:"
            + "".join(f"\n  {file}{_what_sets_apart(file, files)}" for file in files)
        )
    file = next(iter(files), path)
    run = _read_file(file, box_format)
    if box_format and run.info.box_format != box_format:
        raise MMADError(f"{file} holds no box replies to read again. Drop --box-format.")
    return run


def _files_at(path: Path) -> dict[Path, RunInfo]:
    """The runs that a folder or a results file stands for. Any other file stands for itself."""
    if os.path.isdir(path):
        files = _newest(path.rglob("*.jsonl"))
        unfinished = ", ".join(map(str, sorted(path.rglob(f"{UNFINISHED}*.jsonl"))))
        if unfinished and not files:
            raise MMADError(f"{path} holds only an unfinished run ({unfinished}). {_CARRY_ON}")
        if unfinished:
            log.info("Left out the saved replies of an unfinished run: %s", unfinished)
        answers = sorted(path.rglob(official_answers.FILES), key=_as_people_count)
        if files and answers:  # They may be these very runs, as `mmad submit` writes them.
            log.info("Left out the answers files in %s, such as %s.", path, answers[0])
        files = files or {file: official_answers.info_of(file) for file in answers}
        if not files:
            raise MMADError(f"{path} holds no finished run of an MMAD task. {_KINDS}")
        return files
    if os.path.isfile(path) and path.name.endswith(_RESULTS):
        stamp = path.name.removesuffix(_RESULTS)
        return _newest(path.parent.glob(f"{glob.escape(stamp)}[-_]*.jsonl"))
    return {}


def _newest(candidates: Iterable[Path]) -> dict[Path, RunInfo]:
    """One file for each distinct run. No record is parsed."""
    infos = {}
    repeats: dict[frozenset, dict[str, Path]] = defaultdict(dict)
    # A records file and a samples log of one date are one run. The smaller records file wins.
    for file in sorted(candidates, key=lambda file: (RECORDS not in file.name, file)):
        if file.name.startswith(".") or not (RECORDS in file.name or _SAMPLES in file.name):
            continue  # Hidden files, such as the ._ files of macOS, copy a run's name.
        if header := own_files.find_header(_text(file), file):
            infos[file] = info = header.info
            repeats[frozenset(info.facts().items())].setdefault(info.date, file)
    newest = {by_date[max(by_date)]: len(by_date) for by_date in repeats.values()}
    for file, count in newest.items():
        if count > 1:
            log.info("Took the newest of %d repeats of a run: %s", count, file)
    return {
        file: infos[file]
        for file in sorted(newest, key=_as_people_count)
        if not any(format_1.is_finished_by(infos[file], infos[other]) for other in newest)
    }


def _as_people_count(file: Path) -> tuple[str, Path]:
    """So that checkpoint-200 comes before checkpoint-1000."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(file)), file


def _what_sets_apart(file: Path, files: dict[Path, RunInfo]) -> str:
    """How a run differs from the others of its task, which its file's name does not say."""
    alike = [info for info in files.values() if info.task == files[file].task]
    facts = differing_facts([files[file], *alike])
    return "".join(f"  {name}={values[0]}" for name, values in facts.items())


def _read_file(path: Path, box_format: str | None) -> Run:
    run = _parse_file(path, box_format)
    run.kind.check_items(run.records)
    return run


def _parse_file(path: Path, box_format: str | None) -> Run:
    if path.name.startswith(UNFINISHED):
        raise MMADError(f"{path} holds the saved replies of an unfinished run. {_CARRY_ON}")
    text = _text(path)
    start = text[:1000].lstrip()
    if start.startswith("["):
        return official_answers.read_answers(text, path)
    if not start.startswith("{") and "Anomaly Detection" in start.partition("\n")[0]:
        raise MMADError(
            f"{path} is an accuracy table (CSV), which holds only totals. Give the answers file "
            "that it was made from, which has the same name with .json for _accuracy.csv."
        )
    one_object = start.partition("\n")[0].strip() == "{"  # Over many lines, so not JSON Lines.
    line, first = (1, parse_json(text, path)) if one_object else next(json_lines(text, path))
    keys = first.keys() if isinstance(first, dict) else set()
    if keys & {"image_path", "pred_boxes"}:
        return official_boxes.read_predictions(text, path)
    if "results" in keys:
        raise MMADError(
            f"{path} holds only totals, and no records of an MMAD task with its time stamp lie "
            f"beside it. {_KINDS}"
        )
    if not one_object and (run := own_files.read_own(text, path, box_format)):
        return run
    raise MMADError(f"{path}, line {line}: not the start of an MMAD run. {_KINDS}")


def _text(path: Path) -> str:
    text = read_text(path, MAX_RUN_BYTES)
    if not text or text.isspace():
        raise MMADError(f"{path} is empty. {_KINDS}")
    return text
