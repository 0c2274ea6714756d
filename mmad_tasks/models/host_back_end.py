"""Asking one of the host's back ends. They answer only whole lists, so we ask in rounds."""

import copy
from dataclasses import replace
from time import monotonic
from typing import Any

from lmms_eval.api.instance import Instance

from mmad_tasks.core.request import Generation, Request, Size
from mmad_tasks.evaluation.asker import Arrived, Asker, Queue, Responses
from mmad_tasks.evaluation.picture_cache import PictureCache
from mmad_tasks.evaluation.processes import holding_signals
from mmad_tasks.models import ranks
from mmad_tasks.models.messages import host_messages, images_of
from mmad_tasks.models.rounds import RoundSize
from mmad_tasks.models.seen_size import size_finder
from mmad_tasks.workarounds import back_ends, token_budget
from mmad_tasks.workarounds.reviewed import notice_if_unreviewed


class HostBackEnd(Asker):
    def __init__(self, lm: Any) -> None:
        self.lm = lm
        self.interleaves = not lm.is_simple
        self.takes_system = back_ends.takes_system(lm)
        self.width = back_ends.width(lm)
        self.asks_again = back_ends.allows_many_calls(lm)
        self._rounds = RoundSize(self.width)
        self._seen_size = size_finder(getattr(lm, "processor", None))

    def check(self, images: int) -> None:
        notice_if_unreviewed(self.lm)
        back_ends.check_images(self.lm, images)

    def in_effect(self, generation: Generation) -> Generation:
        return back_ends.generation_in_effect(self.lm, generation)

    def seen_size(self, size: Size) -> Size | None:
        return self._seen_size(size)

    def ask(self, queue: Queue, pictures: PictureCache, arrived: Arrived) -> None:
        with back_ends.adjusted(self.lm), token_budget.short_history() as fold_usage:
            while True:
                requests = self._take(queue)
                with holding_signals():
                    start = monotonic()
                    if (responses := self._call(requests, pictures)) is None:
                        return
                    if self.asks_again:
                        responses |= self._with_room_to_reason(responses, pictures)
                    answered = sum(not response.failure for response in responses.values())
                    self._rounds.note(answered, monotonic() - start)
                    arrived(responses)
                fold_usage()

    def _call(self, requests: list[Request], pictures: PictureCache) -> Responses | None:
        """None if no rank that computes with this one has anything to ask."""
        asked = ranks.padded(requests) if back_ends.needs_equal_calls(self.lm) else requests
        if not asked:
            return None
        responses = back_ends.ask(self.lm, [self._instance(x, pictures) for x in asked], asked)
        if pictures.error:
            raise pictures.error
        return dict(zip(requests, responses, strict=False))  # Not the padding.

    def _with_room_to_reason(self, responses: Responses, pictures: PictureCache) -> Responses:
        """New responses for those that were cut off while they reasoned."""
        longer = {
            replace(x, generation=x.generation | {"max_new_tokens": x.reasoning_limit}): x
            for x, y in responses.items()
            if y.cut_off and x.reasoning_limit > x.limit and (y.reasons or not y.reply)
        }
        again = self._call(list(longer), pictures) or {}
        return {longer[request]: new for request, new in again.items() if not new.failure}

    def _take(self, queue: Queue) -> list[Request]:
        requests: list[Request] = []
        while queue and (len(requests) < self._rounds.size or not self.asks_again):
            requests += queue.popleft()
        if self.asks_again and (beyond := requests[self._rounds.size :]):
            queue.appendleft(beyond)
            del requests[self._rounds.size :]
        return requests

    def _instance(self, request: Request, pictures: PictureCache) -> Instance:
        number = int(request.key[:12], 16)  # Some back ends keep replies under it, across runs.
        generation = copy.deepcopy(request.generation)  # Back ends change it.
        middle = (
            (lambda _: host_messages(request, pictures), generation)
            if self.interleaves
            else (generation, lambda _: images_of(request, pictures))
        )
        metadata = {"task": request.task, "doc_id": number, "repeats": 1, "split": "test"}
        arguments = (request.text, *middle, number, request.task, "test")
        return Instance("generate_until", arguments, idx=0, metadata=metadata)
