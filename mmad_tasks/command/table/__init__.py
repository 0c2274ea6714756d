"""`mmad table`: the scores of many runs in one table for each kind of task."""

from collections.abc import Sequence

from more_itertools import map_reduce

from mmad_tasks.command.naming import run_names
from mmad_tasks.command.table.formats import WRITERS
from mmad_tasks.command.table.layout import lay_out
from mmad_tasks.command.table.scores import Scores, scores_of
from mmad_tasks.errors import MMADError, log

__all__ = ["scores_of", "tables"]


def tables(runs: Sequence[Scores], by: str, form: str, published: bool) -> str:
    if not (scored := [run for run in runs if run.kind.is_a_score]):
        raise MMADError("The probe finds a box format and gives no score. Use `mmad score`.")
    if len(scored) < len(runs):
        log.info("Left out the probe, which gives no score.")
    if published and by != "subtask":
        log.info("Left out the published results, which have no figures by %s.", by)
    named = zip(run_names([run.info for run in scored]), scored, strict=True)
    by_kind = map_reduce(named, lambda pair: pair[1].kind.name)
    return "\n\n".join(
        WRITERS[form](lay_out(dict(pairs), by, published and by == "subtask"))
        for pairs in by_kind.values()
    )
