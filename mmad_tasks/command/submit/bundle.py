"""Putting a submission's files together, and into their folder."""

import os
from contextlib import ExitStack
from pathlib import Path

from mmad_tasks.command.submit import boxes, questions
from mmad_tasks.command.submit.listings import model_index
from mmad_tasks.command.submit.reproduce import SPLIT, reproduce_script
from mmad_tasks.command.submit.request import request_text
from mmad_tasks.command.submit.submission import Contents, Submission, make_submission
from mmad_tasks.core.terminal import printable
from mmad_tasks.core.writing import saving, write_whole
from mmad_tasks.errors import MMADError
from mmad_tasks.runs.run import Run

_ROW, _REQUEST, _MODEL_INDEX, _SCRIPT = "row.md", "request.md", "model-index.yaml", "reproduce.sh"
_NAME_PATTERNS = (
    *(_ROW, _REQUEST, _MODEL_INDEX, _SCRIPT, SPLIT, *questions.NAME_PATTERNS, *boxes.NAME_PATTERNS),
)
_CONTENTS = {"questions": questions.contents, "boxes": boxes.contents}


def write_bundle(
    run: Run, folder: Path, trained_on: str, name: str | None, scale: str | None, source: Path
) -> None:
    """Write the bundle and print the verdict. `source` is the path that the run was read from."""
    submission = make_submission(run, trained_on, name, scale)
    contents = _CONTENTS[run.kind.name](submission)
    files = _files(submission, contents)
    _save(files, folder, source)
    failed = run.failures.total() if run.info.is_live else 0
    warning = f"{failed:,} requests failed and count as wrong. Run again to ask only those."
    lines = [
        f"Wrote to {folder}:",
        *(f"  {file_name}" for file_name in files),
        contents.verdict,
        *(f"  {reason}" for reason in submission.standing.reasons),
        *([warning] if failed else []),
        f"Nothing was sent. Complete each FILL IN of {_REQUEST}, and post it with the files that "
        "it lists on https://github.com/jam-cc/MMAD.",
    ]
    print("\n".join(map(printable, lines)))


def _files(submission: Submission, contents: Contents) -> dict[str, str]:
    keys = submission.run.info.split_images or {record.image for record in submission.run.records}
    images = "".join(f"{key}\n" for key in sorted(keys))
    return {
        **({_ROW: f"{contents.row}\n"} if contents.row else {}),
        _REQUEST: request_text(submission, contents),
        **contents.attachments,
        **({SPLIT: images} if submission.run.info.split else {}),
        _MODEL_INDEX: model_index(submission, contents),
        _SCRIPT: reproduce_script(submission.run.info),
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
