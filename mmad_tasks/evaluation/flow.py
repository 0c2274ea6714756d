"""The one way from a task to its score: plan, ask, score, save."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from datetime import datetime, timezone
from importlib.metadata import version
from pathlib import Path
from time import monotonic

from mmad_tasks.core.request import Request, as_it_took_effect
from mmad_tasks.dataset.images import refusing_truncated
from mmad_tasks.errors import MMADError
from mmad_tasks.evaluation.asker import Asker
from mmad_tasks.evaluation.asking import Asking
from mmad_tasks.evaluation.job import Job
from mmad_tasks.evaluation.picture_cache import PictureCache
from mmad_tasks.evaluation.plan import Plan
from mmad_tasks.evaluation.resuming import resume
from mmad_tasks.evaluation.saved_replies import SavedReplies, Storage
from mmad_tasks.evaluation.trial import LiveTrial
from mmad_tasks.runs.run import Run, RunInfo
from mmad_tasks.runs.run_files import write_run
from mmad_tasks.runs.usage import pace_of


@dataclass(frozen=True)
class Outcome:
    run: Run
    requests: list[Request]  # One for each record.
    path: Path | None  # Of its records file.


def evaluate(
    tasks: Sequence[tuple[Plan, RunInfo]], asker: Asker, storage: Storage
) -> list[Outcome]:
    """The tasks are asked together, so that a request which they share is asked once."""
    with refusing_truncated(), closing(PictureCache(tasks[0][0].settings)) as pictures:
        asking = Asking(asker, pictures)

        # Plan
        trial = LiveTrial(asking, tasks[0][0].settings)
        jobs = [_job(plan, info, trial) for plan, info in tasks]
        asker.check(max(len(request.pictures) for job in jobs for request in job.requests))
        if not asker.asks_again and any(job.info.protocol.history for job in jobs):
            raise MMADError("This back end takes all requests at once, so it cannot show history.")

        # Ask
        saved = SavedReplies(storage, jobs[0].info, pictures)
        known, reused = resume({job.info.task: job for job in jobs}, saved, asking)
        start = monotonic()
        responses = asking.ask_all(jobs, known, save=saved.add)
        new = [responses[request] for request in responses if request not in known]
        pace = pace_of(new, monotonic() - start, asker.width)

    # Score
    date = datetime.now(timezone.utc).isoformat()
    versions = {name: version(name) for name in ("mmad-tasks", "lmms-eval", "transformers")}
    runs, asked = [], []
    for job in jobs:
        requests, answers = map(list, zip(*job.exchanges(responses), strict=True))
        info = replace(
            job.info,
            generation=as_it_took_effect(asker.in_effect(job.info.generation), answers),
            reused=reused.of(requests),
            whole=len(job.plan.items),
            pace=pace,
            date=date,
            versions=versions,
        )
        runs.append(Run(info, list(map(job.record, requests, answers))))
        asked.append(requests)

    # Save
    folder = storage.folder if storage.writes else None
    paths = [folder and write_run(run, folder, storage.stamp) for run in runs]
    if not any(run.failures for run in runs):
        saved.discard()  # The checkpoint behind a name may change before the next run.
    return list(map(Outcome, runs, asked, paths))


def _job(plan: Plan, info: RunInfo, trial: LiveTrial) -> Job:
    info = plan.kind.start(info, plan.selected(info.limit, info.offset), plan.settings, trial)
    return Job(plan, info)
