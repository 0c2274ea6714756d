"""Stored runs with only some of their images."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from mmad_tasks.dataset.image_lists import FORM, ImageList, kept, split_name
from mmad_tasks.errors import MMADError, log
from mmad_tasks.runs.run import Run, RunInfo
from mmad_tasks.runs.run_reading import run_at


class Narrowed(NamedTuple):
    info: RunInfo
    left: Any  # The run with the chosen images, or what is kept of that. None if there are none.
    lists: list[ImageList]  # As they match this run's images.


def read_run(
    path: Path | str, only: Path | str | None = None, exclude: Path | str | None = None
) -> Run:
    """The one run at a path, scored afresh as by `mmad score`, with its --only and --exclude."""
    run = run_at(Path(path).expanduser())
    return narrowed([run], *(Path(x).expanduser() if x else None for x in (only, exclude)))[0]


def narrowed(runs: Sequence[Run], only: Path | None, exclude: Path | None) -> list[Run]:
    """The runs after --only and --exclude. One that has no image left is left out."""
    return checked([narrow(run, only, exclude) for run in runs])


def narrow(run: Run, only: Path | None, exclude: Path | None) -> Narrowed:
    if only is None and exclude is None:
        return Narrowed(run.info, run, [])
    keys = {record.image for record in run.records}
    lists = [ImageList(path, keys) if path else None for path in (only, exclude)]
    chosen = kept(keys, *lists)
    records = [record for record in run.records if record.image in chosen]
    info = replace(run.info, split=split_name(chosen), split_images=())
    left = Run(info, records) if records else None
    return Narrowed(run.info, left, list(filter(None, lists)))


def checked(runs: Sequence[Narrowed]) -> list[Any]:
    """What is left of the runs. Each may be partial, so a list need only match one of them."""
    for lists in zip(*(run.lists for run in runs), strict=True):
        first = lists[0]
        lines = [n for n in first.unmatched if all(n in other.unmatched for other in lists)]
        if not any(images.matched for images in lists):
            raise MMADError(
                f"No line of {first.path} matches an image that was run ({first.quoted(lines)}). "
                f"{FORM}"
            )
        if lines:
            count = "1 line matches" if len(lines) == 1 else f"{len(lines):,} lines match"
            log.info("%s: %s no image that was run (%s).", first.path, count, first.quoted(lines))
    if not any(run.left for run in runs):
        raise MMADError("No image is left after --only and --exclude. Change the list.")
    for info in (run.info for run in runs if not run.left):
        log.info("Left out %s of %s: no image is left.", info.task, info.model.name)
    return [run.left for run in runs if run.left]
