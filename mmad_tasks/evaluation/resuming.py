"""Which saved replies an evaluation may use again."""

from collections import ChainMap
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from mmad_tasks.core.image_keys import stable_rank
from mmad_tasks.core.kind import Record
from mmad_tasks.core.request import Request, Response, is_sampled
from mmad_tasks.errors import log
from mmad_tasks.evaluation import format_1_replies, same_model
from mmad_tasks.evaluation.asker import Responses
from mmad_tasks.evaluation.asking import Asking, nothing_succeeded
from mmad_tasks.evaluation.job import Job
from mmad_tasks.evaluation.saved_replies import Saved, SavedFile, SavedReplies, Storage, now
from mmad_tasks.runs.run import Reused

_MOST_SCORED = 2000


@dataclass(frozen=True)
class Reuse:
    replies: dict[Request, Saved]

    def of(self, requests: Iterable[Request]) -> Reused | None:
        times = [self.replies[request].time for request in requests if request in self.replies]
        return Reused(len(times), min(times), max(times)) if times else None


def resume(jobs: Mapping[str, Job], saved: SavedReplies, asking: Asking) -> tuple[Responses, Reuse]:
    """The responses that the evaluation starts with, and those of them that are not new."""
    _say_what_is_kept(saved.storage)
    files, cached = asking.asker.on_first_rank(lambda: _found(jobs, saved))
    check = _Check(jobs, asking)
    reused: dict[Request, Saved] = {}
    used_up, others = [], {file.path: file for file in files}
    for file in filter(lambda file: file.replies, files):
        others.pop(file.path, None)
        if file.replies.keys() <= reused.keys():
            continue
        certain = saved.storage.weights == "known" and file.vouched
        if not certain and check.shows_another_model(file.replies):
            log.info("Not resuming from %s: the model now gives other replies.", file.path)
            continue
        if certain or not file.replies.keys() <= check.new.keys():  # So few prove nothing.
            reused = file.replies | reused
        used_up += [file.path] if file.only_ours else []
    for path in others:
        if any(path.stem[:-17].endswith(f"_{task}") for task in jobs):
            log.info("Not resuming from %s: its model, settings or images differ.", path)

    # The cache is trusted for a whole run, but never to supply a part beside another model.
    known = {x: y.response for x, y in cached.items()}
    is_whole = all(x in cached for job in jobs.values() for x in job.askable(known))
    in_doubt = cached and saved.storage.weights != "known" and (check.new or not is_whole)
    if in_doubt and check.shows_another_model(cached):
        log.info("Not using the cache: the model now gives other replies.")
        saved.set_cache_aside()
        cached = {}

    start = {request: Saved(response, now()) for request, response in check.new.items()} | reused
    saved.begin(start, replacing=used_up)
    saved.add_to_cache({request: start[request] for request in start if request not in cached})
    if resumed := Reuse(reused).of(reused):
        log.info(
            "Resuming: reusing %d saved replies, the last from %s. To start afresh, delete the "
            "unfinished_ files in %s",
            *(resumed.count, resumed.last, saved.storage.folder),
        )
    return {x: y.response for x, y in (start | cached).items()}, Reuse(reused | cached)


def _found(
    jobs: Mapping[str, Job], saved: SavedReplies
) -> tuple[list[SavedFile], dict[Request, Saved]]:
    """The unfinished files and the cache. With history, each reply leads to a further request."""
    requests: list[Request] = []
    files, cached, responses = list[SavedFile](), dict[Request, Saved](), Responses()
    while (more := [x for job in jobs.values() for x in job.askable(responses)]) != requests:
        requests = more
        files, cached = saved.unfinished(requests), saved.cached(requests)
        newest_first = ChainMap(*(file.replies for file in files), cached)
        responses = {request: reply.response for request, reply in newest_first.items()}
    for job in jobs.values():
        files += format_1_replies.unfinished(job, saved.path.parent) if saved.path else ()
    return files, cached


class _Check:
    """Asks some of a file's requests again. Several files share the new replies where they can."""

    def __init__(self, jobs: Mapping[str, Job], asking: Asking) -> None:
        self._jobs, self._asking = jobs, asking
        self.new: Responses = {}
        self._third: Responses = {}

    def shows_another_model(self, replies: Mapping[Request, Saved]) -> bool:
        if not self._asking.asker.asks_again:
            return True  # It cannot be told, and a wrong score is worse than a repeated run.
        order = sorted(replies, key=lambda x: (x not in self.new, stable_rank(x.key)))
        pairs = {
            x: (self._record(x, replies[x].response), self._record(x, self.new[x]))
            for x in self._answered(order[: same_model.FIRST_ASKED], self.new)
        }
        differing = [x for x in pairs if same_model.differences(*pairs[x])]
        differing.sort(key=lambda x: -same_model.differences(*pairs[x]))
        triples = [
            (*pairs[x], self._record(x, self._third[x]))
            for x in self._answered(differing[: same_model.ASKED_AGAIN], self._third)
        ]
        sampled = any(is_sampled(self._asking.asker.in_effect(x.generation)) for x in pairs)
        right = [
            same_model.is_right(self._record(x, replies[x].response)) for x in order[:_MOST_SCORED]
        ]
        share = (sum(right) + 1) / (len(right) + 2)  # Never quite all or none.
        return same_model.is_another_model(list(pairs.values()), triples, share, sampled)

    def _answered(self, requests: list[Request], responses: Responses) -> list[Request]:
        new = self._asking.ask(request for request in requests if request not in responses)
        responses |= {request: new[request] for request in new if not new[request].failure}
        answered = [request for request in requests if request in responses]
        if 2 * len(answered) < len(requests) - 1:
            raise nothing_succeeded({x: new[x] for x in new if new[x].failure})
        return answered

    def _record(self, request: Request, response: Response) -> Record:
        return self._jobs[request.task].record(request, response)


def _say_what_is_kept(storage: Storage) -> None:
    if not storage.folder and storage.resume is None:
        log.info("No --output_path: nothing will be kept, and an interrupted run will start over.")
    elif storage.weights == "in memory":
        log.info("The model's weights are in memory and may change, so this run cannot resume.")
