"""A run together with what its author says about it."""

import re
from collections import Counter
from dataclasses import dataclass, field, replace

from mmad_tasks import secrets
from mmad_tasks.core.identity import Model
from mmad_tasks.core.terminal import printable
from mmad_tasks.dataset import pins
from mmad_tasks.errors import MMADError
from mmad_tasks.runs.leaderboard import TRAINED_ON, Standing, standing
from mmad_tasks.runs.run import Run


@dataclass(frozen=True)
class Submission:
    run: Run
    name: str
    scale: str
    trained_on: str
    pin: pins.Pin | None  # None unless the run is known to be on an official annotation file.
    standing: Standing


@dataclass(frozen=True, kw_only=True)
class Contents:
    """The part of a bundle that depends on the kind of task."""

    benchmark: str
    hub_task: str
    hub_revision: str | None = None
    scores: dict[str, float]  # Under the names that the request gives them.
    attachments: dict[str, str]
    verdict: str
    row: str = ""
    unanswered: Counter[str] = field(default_factory=Counter)


def make_submission(run: Run, trained_on: str, name: str | None, scale: str | None) -> Submission:
    info = run.info
    if info.protocol.generated:
        raise MMADError(
            f"{printable(info.task)} runs on generated images, so this {info.protocol.dataset} has "
            "no MMAD score to submit. Run the task mmad or mmad_bbox."
        )
    if trained_on not in TRAINED_ON:
        raise MMADError(f"--trained-on must be one of {', '.join(TRAINED_ON)}.")

    pin = pins.official_release(run.kind.annotations, info.data_sha256)
    judged = standing(run, trained_on, pinned_data=bool(pin))
    if not judged.images:
        raise MMADError("The run has no whole question to submit. Run it with a higher --limit.")

    # A bundle is made to be published, so it does not rely on the run's file being clean.
    secrets.remember(info.model.arguments)
    model = Model(**secrets.redact(vars(info.model)))
    generation, given = secrets.redact([info.generation, info.given_generation])
    info = replace(info, model=model, generation=generation, given_generation=given)
    # As the runners name it.
    without_owner = re.sub(r"^[\w./-]+/(?=[\w.-]+$)", "", model.short_name)
    return Submission(
        run=Run(info, run.records),
        name=_one_line(name or "") or _one_line(without_owner) or "Unnamed model",
        scale=_one_line(scale or ""),
        trained_on=trained_on,
        pin=pin,
        standing=judged,
    )


def _one_line(text: str) -> str:
    return printable(" ".join(text.split()))
