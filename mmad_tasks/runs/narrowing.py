"""Stored runs with only some of their images."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from mmad_tasks.dataset.image_lists import FORM, ImageList, kept, split_name
from mmad_tasks.errors import MMADError, log
from mmad_tasks.runs import run_reading
from mmad_tasks.runs.run import Run


def read_run(
    path: Path | str, only: Path | str | None = None, exclude: Path | str | None = None
) -> Run:
    """The one run at a path, scored afresh as by `mmad score`, with its --only and --exclude."""
    run = run_reading.read_run(Path(path).expanduser())
    return narrowed([run], *(Path(x).expanduser() if x else None for x in (only, exclude)))[0]


def narrowed(runs: Sequence[Run], only: Path | None, exclude: Path | None) -> list[Run]:
    """The runs after --only and --exclude. One that has no image left is left out."""
    if only is None and exclude is None:
        return list(runs)
    keys = {record.image for run in runs for record in run.records}
    chosen = kept(keys, *(_read(path, keys) if path else None for path in (only, exclude)))
    if not chosen:
        raise MMADError("No image is left after --only and --exclude. Change the list.")
    left = []
    for run in runs:
        if records := [record for record in run.records if record.image in chosen]:
            split = split_name({record.image for record in records})
            left.append(Run(replace(run.info, split=split), records))
        else:
            log.info("Left out %s of %s: no image is left.", run.info.task, run.info.model.name)
    return left


def _read(path: Path, keys: set[str]) -> ImageList:
    """A stored run may be partial, so a line need not match."""
    images = ImageList(path, keys)
    if not images.matched:
        raise MMADError(
            f"No line of {path} matches an image that was run ({images.misses()}). {FORM}"
        )
    if count := len(images.unmatched):
        lines = "1 line matches" if count == 1 else f"{count:,} lines match"
        log.info("%s: %s no image that was run (%s).", path, lines, images.misses())
    return images
