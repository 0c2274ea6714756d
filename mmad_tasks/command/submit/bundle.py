"""Putting a submission's files together, and into their folder."""

import os
from contextlib import ExitStack
from pathlib import Path

from mmad_tasks.benchmark import summary
from mmad_tasks.runs.leaderboard import MAIN
from mmad_tasks.core.run import Run
from mmad_tasks.core.terminal import printable
from mmad_tasks.command.submit import exports
from mmad_tasks.command.submit.listings import model_index, table_row
from mmad_tasks.command.submit.reproduce import reproduce_script
from mmad_tasks.command.submit.request import request_text
from mmad_tasks.command.submit.submission import Submission, make_submission
from mmad_tasks.runs.run_files import saving, write_whole
from mmad_tasks.errors import MMADError

_ROW, _REQUEST, _MODEL_INDEX, _SCRIPT = "row.md", "request.md", "model-index.yaml", "reproduce.sh"
_NAME_PATTERNS = (_ROW, _REQUEST, _MODEL_INDEX, _SCRIPT, *exports.NAME_PATTERNS)


def write_bundle(
    run: Run, folder: Path, trained_on: str, name: str | None, scale: str | None, source: Path
) -> None:
    """Write the bundle and print the verdict. `source` is the path that the run was read from."""
    submission = make_submission(run, trained_on, name, scale)
    files = _files(submission)
    _save(files, folder, source)
    lines = [
        f"Wrote to {folder}:",
        *(f"  {file_name}" for file_name in files),
        *_verdict(submission),
        f"Nothing was sent. Complete each FILL IN, and check {_REQUEST} for paths and addresses "
        "that are private, before you post it on https://github.com/jam-cc/MMAD.",
    ]
    print("\n".join(map(printable, lines)))


def _files(submission: Submission) -> dict[str, str]:
    run = submission.run
    if submission.asks_boxes:
        row, attachments = "", exports.box_files(run)
    else:
        row, attachments = table_row(submission), exports.question_files(run, submission.name)
    script = reproduce_script(run.info)
    return {
        **({_ROW: f"{row}\n"} if row else {}),
        _REQUEST: request_text(submission, row, script, attachments),
        **attachments,
        _MODEL_INDEX: model_index(submission),
        _SCRIPT: script,
    }


def _save(files: dict[str, str], folder: Path, source: Path) -> None:
    """Write all files or none. No file is ever replaced, so the same command can be run again."""
    with saving(folder / _REQUEST):
        present = sorted({path for pattern in _NAME_PATTERNS for path in folder.glob(pattern)})
        for path in present:
            if os.path.realpath(path) == os.path.realpath(source):
                raise MMADError(f"{path} is the run itself. Choose another folder with -o.")
            if path.name not in files or not _holds(path, files[path.name]):
                raise MMADError(
                    f"{path} belongs to another bundle or was edited, so nothing was written. "
                    "Choose another folder with -o, or remove that bundle first."
                )
    with ExitStack() as undo:
        for path in (folder / name for name in files if folder / name not in present):
            write_whole(path, files[path.name])
            undo.callback(path.unlink)
        undo.pop_all()


def _holds(path: Path, text: str) -> bool:
    return path.is_file() and path.read_bytes() == text.encode(errors="replace")


def _verdict(submission: Submission) -> list[str]:
    standing, scores = submission.standing, submission.scores
    if submission.asks_boxes:
        verdict = f"mask_iou {scores['mask_iou']:.4f}. MMAD-BBox has no leaderboard, so no row."
    elif standing.protocol == MAIN:
        verdict = f"Main track, accuracy {scores['accuracy']:.2f}: it meets all five rules."
    else:
        verdict = (
            f"Additional table, accuracy {scores['accuracy']:.2f} (protocol "
            f"{standing.protocol}, shots {standing.shots}, coverage {standing.coverage}):"
        )
    lines = [verdict, *(f"  {reason}" for reason in standing.reasons)]
    if submission.run.info.model.backend and (failed := summary.failures(submission.run).total()):
        lines.append(f"{failed:,} requests failed and count as wrong. Run again to ask only those.")
    return lines
