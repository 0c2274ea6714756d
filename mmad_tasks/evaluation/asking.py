"""Getting a response to every request: in which order, and when to give up."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, islice

from tqdm import tqdm

from mmad_tasks.core.request import Request, Response
from mmad_tasks.core.terminal import printable
from mmad_tasks.errors import MMADError
from mmad_tasks.evaluation.asker import Arrived, Asker, Queue, Responses
from mmad_tasks.evaluation.job import Job
from mmad_tasks.evaluation.picture_cache import PictureCache
from mmad_tasks.evaluation.processes import is_first_rank

STREAK = 32  # So many failures of a task in a row raise the question whether anything succeeds.
_CONTROLS = 8


@dataclass
class Asking:
    asker: Asker
    pictures: PictureCache

    def ask(self, requests: Iterable[Request]) -> Responses:
        """A few requests, whose responses are not saved."""
        responses: Responses = {}
        self._send(_in_asking_order(requests), responses.update)
        return responses

    def ask_all(self, jobs: Sequence[Job], known: Responses, save: Arrived) -> Responses:
        """The known responses and those to all other requests, each saved as it arrives."""
        responses, streaks = dict(known), _Streaks()
        askable = [job.askable(known) for job in jobs]
        wanted = dict.fromkeys(chain(*askable))
        queue = _in_asking_order(request for request in wanted if request not in known)
        total = len(wanted) + sum(len(job.requests) for job in jobs) - sum(map(len, askable))
        name = ",".join(job.info.task for job in jobs)
        shown = {"unit": "request", "smoothing": 0.05, "disable": not is_first_rank()}

        def arrived(new: Responses) -> None:
            save(new)
            responses.update(new)
            bar.update(len(new))
            # An image's next question goes first, while the model still holds its images.
            images = dict.fromkeys(request.item.image for request in new)
            following = (x for job in jobs for x in job.askable(responses, images))
            added = dict.fromkeys(x for x in following if x not in wanted and x not in responses)
            wanted.update(added)
            queue.extendleft(reversed(_in_asking_order(added)))
            streaks.note(new)
            if streaks.too_long():
                queue.clear()

        with tqdm(desc=name, total=total, initial=len(wanted.keys() & known), **shown) as bar:  # type: ignore[call-overload]
            while queue:
                self._send(queue, arrived)
                for task, failure in streaks.too_long().items():
                    left = _in_asking_order(x for x in wanted if x not in responses)
                    unasked = [request for request in chain(*left) if request.task == task]
                    if not unasked or self._still_answers(task, unasked, responses, arrived):
                        streaks.bear_with(task)
                    else:
                        responses |= {x: failure for x in unasked if x not in responses}
                        streaks.forget(task)
                queue.clear()
                queue.extend(_in_asking_order(x for x in wanted if x not in responses))
        if all(response.failure for response in responses.values()):
            raise nothing_succeeded(responses)
        return responses

    def _still_answers(
        self, task: str, unasked: list[Request], responses: Responses, arrived: Arrived
    ) -> bool:
        """Tells requests that fail from a back end that does, by one that has succeeded before,
        and else by a few from all over the task.
        """
        good = (x for x in responses if x.task == task and not responses[x].failure)
        if any(not response.failure for response in self.ask(islice(good, 1)).values()):
            return True
        controls = self.ask(unasked[:: -max(1, len(unasked) // _CONTROLS)][:_CONTROLS])
        arrived(controls)
        return not all(response.failure for response in controls.values())

    def _send(self, queue: Queue, arrived: Arrived) -> None:
        self.pictures.expect(request for group in queue for request in group)
        self.asker.ask(queue, self.pictures, arrived)


class _Streaks:
    """Each task's failures since its last success."""

    def __init__(self) -> None:
        self._lengths: Counter[str] = Counter()
        self._borne: Counter[str] = Counter()
        self._last: dict[str, Response] = {}

    def note(self, responses: Responses) -> None:
        for request, response in responses.items():
            if response.failure:
                self._lengths[request.task] += 1
                # What was never asked has not been rejected.
                self._last[request.task] = Response(reply=response.reply, failure="failed")
            else:
                self.forget(request.task)

    def too_long(self) -> dict[str, Response]:
        return {
            task: self._last[task]
            for task, length in self._lengths.items()
            if length >= max(STREAK, 2 * self._borne[task])
        }

    def bear_with(self, task: str) -> None:
        self._borne[task] = self._lengths[task]

    def forget(self, task: str) -> None:
        del self._lengths[task], self._borne[task]


def nothing_succeeded(failed: Responses) -> MMADError:
    return MMADError(
        "None of the first requests succeeded. Check the model's name, address and key. The back "
        f"end said: {printable(next(iter(failed.values())).reply)}"
    )


def _in_asking_order(requests: Iterable[Request]) -> Queue:
    """Each image's requests together, across tasks. Images with the same first reference follow
    one another, so that our caches and the server's still hold it.
    """
    by_image: dict[str, dict[object, list[Request]]] = defaultdict(lambda: defaultdict(list))
    first_references: dict[str, object] = {}
    for request in requests:
        by_image[request.item.image][tuple(request.pictures)].append(request)
        first_references.setdefault(request.item.image, request.item.references[:1])
    by_reference: dict[object, list[list[Request]]] = defaultdict(list)
    for image, groups in by_image.items():
        by_reference[first_references[image]] += groups.values()
    return deque(group for groups in by_reference.values() for group in groups)
