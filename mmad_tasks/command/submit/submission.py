"""A run together with what its author says about it."""

import re
from dataclasses import dataclass, replace
from pathlib import PurePosixPath

from mmad_tasks import secrets
from mmad_tasks.runs.leaderboard import TRAINED_ON, Standing, standing
from mmad_tasks.core.run import Model, Run
from mmad_tasks.runs.summary import run_metrics
from mmad_tasks.core.terminal import printable
from mmad_tasks.dataset import pins
from mmad_tasks.errors import MMADError


@dataclass(frozen=True)
class Submission:
    run: Run
    name: str
    scale: str
    trained_on: str
    pin: pins.Pin | None  # None unless the run is known to be on the pinned annotation file.
    standing: Standing
    scores: dict[str, float]

    @property
    def asks_boxes(self) -> bool:
        return self.run.info.protocol.asks == "boxes"


def make_submission(run: Run, trained_on: str, name: str | None, scale: str | None) -> Submission:
    info = run.info
    if info.protocol.dataset != "mmad":
        raise MMADError(
            f"{printable(info.task)} runs on generated images, so this {info.protocol.dataset} has "
            "no MMAD score to submit. Run the task mmad or mmad_bbox."
        )
    if trained_on not in TRAINED_ON:
        raise MMADError(f"--trained-on must be one of {', '.join(TRAINED_ON)}.")

    pin = pins.PINS[pins.annotation_name(info.protocol.asks)]
    pinned = info.data_sha256 == pin.sha256
    judged = standing(run, trained_on, pinned_data=pinned)
    if not judged.images:
        raise MMADError("The run has no whole question to submit. Run it with a higher --limit.")

    # A bundle is made to be published, so it does not rely on the run's file being clean.
    secrets.remember(info.model.arguments)
    model = Model(**secrets.redact(vars(info.model)))
    info = replace(info, model=model, generation=secrets.redact(info.generation))
    return Submission(
        run=Run(info, run.records),
        name=_one_line(name or "") or _one_line(_without_folders(model.name)) or "Unnamed model",
        scale=_one_line(scale or ""),
        trained_on=trained_on,
        pin=pin if pinned else None,
        standing=judged,
        scores=run_metrics(run),
    )


def _without_folders(name: str) -> str:
    """The last part of a Hub id or a path, which is what the official runners call a model."""
    return PurePosixPath(name).name if re.fullmatch(r"[\w./~-]+", name) else name


def _one_line(text: str) -> str:
    return printable(" ".join(text.split()))
