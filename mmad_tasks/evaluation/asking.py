"""Asking our tasks' requests in rounds, which are saved as they end.

In a round, each rank asks a chunk of whole images and then learns the other ranks' replies. So
every rank takes the same decisions, and only the first needs the output folder.
"""

from __future__ import annotations

import json
import math
from collections import defaultdict, deque
from collections.abc import Sequence
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, TypeVar

import torch.distributed as dist
from lmms_eval.api.instance import Instance
from tqdm import tqdm

from mmad_tasks.core.run import Item
from mmad_tasks.core.reply_text import is_failure
from mmad_tasks.core.terminal import printable
from mmad_tasks.errors import MMADError
from mmad_tasks.host import backends
from mmad_tasks.evaluation.saved_replies import Journal
from mmad_tasks.host.reply import Reply

if TYPE_CHECKING:
    from mmad_tasks.host.task import MMADTask

T = TypeVar("T")

CHUNK = 256
# A chunk ends by waiting for its slowest request, so a wide back end gets a multiple of its width.
_WAVES = 4
# A wrong key or address shows within this many requests, each of which the host tries five times.
FIRST_CHUNK = 56


class Asker:
    """Asks the requests of all our tasks in one evaluation."""

    def __init__(self, lm: Any, cache: Any) -> None:
        self.lm, self.cache = lm, cache
        self.has_replies = False  # Whether any request has succeeded, in any attempt or task.

    def ask_all(self, task: MMADTask, journal: Journal | None) -> dict[int, Reply]:
        """A reply for each selected item, on every rank."""
        replies = _from_all_ranks(journal.load() if journal else {})[0]
        self.has_replies |= bool(replies)
        rank = dist.get_rank() if dist.is_initialized() else 0
        pending = [n for n in task.selected if n not in replies]
        rounds = self._rounds(task.plan.items, pending)
        mine = (task.plan.items[n] for chunks in rounds for n in chunks[rank])
        task.pictures.expect(task.plan.pictures(mine))

        total, name = len(task.selected), task.info.task
        bar = tqdm(desc=name, total=total, initial=len(replies), disable=rank > 0, unit="request")
        with bar, backends.adjusted(self.lm), backends.short_usage_history() as fold_usage:
            for chunks in rounds:
                arrived = self._ask_round(task, chunks, rank)
                answered = {n: reply for n, reply in arrived.items() if not is_failure(reply)}
                if not answered and chunks is rounds[0]:
                    return replies | self._given_up(pending, arrived)
                if journal:
                    journal.append(answered)
                self.has_replies = True
                replies |= arrived
                bar.update(len(arrived))
                fold_usage()
        return replies

    def _given_up(self, pending: list[int], failed: dict[int, Reply]) -> dict[int, Reply]:
        """A whole first round failed, so the rest would too. Earlier replies still get results."""
        reason = next(iter(failed.values()))
        if not self.has_replies:
            raise MMADError(
                f"None of the first {len(failed)} requests succeeded. Check the model's name, "
                f"address and key. The back end said: {printable(reason)}"
            )
        return dict.fromkeys(pending, reason) | failed

    def _rounds(self, items: Sequence[Item], pending: list[int]) -> list[list[list[int]]]:
        ranks = dist.get_world_size() if dist.is_initialized() else 1
        groups, width = _in_asking_order(items, pending), backends.width(self.lm)
        if not backends.allows_many_calls(self.lm):
            return _dealt(groups, ranks, math.inf, math.inf)
        size = max(CHUNK, _WAVES * width)
        first = size if self.has_replies else min(CHUNK, max(FIRST_CHUNK, width)) / ranks
        return _dealt(groups, ranks, first, size)

    def _ask_round(self, task: MMADTask, chunks: list[list[int]], rank: int) -> dict[int, Reply]:
        chunk = chunks[rank]
        if backends.needs_equal_calls(self.lm):
            chunk = chunk + chunks[0][:1] * (max(map(len, chunks)) - len(chunk))
        by_rank = _from_all_ranks(self._ask_chunk(task, chunk))
        return {n: replies[n] for replies, own in zip(by_rank, chunks, strict=True) for n in own}

    def _ask_chunk(self, task: MMADTask, chunk: list[int]) -> dict[int, Reply]:
        fresh: dict[int, Reply] = {}

        def generate_until(requests: list[Instance]) -> list[str | None]:
            replies = backends.ask(self.lm, requests, task.info.generation)
            if task.pictures.error:
                raise task.pictures.error
            fresh.update(zip((request.doc_id for request in requests), replies, strict=True))
            # The host's cache keeps only text, and so would forget that a reply was cut off. Of
            # what it refuses, only None also stays a miss when it replays its log.
            return [None if is_failure(reply) else json.dumps(reply.to_json()) for reply in replies]

        requests = list(map(task.request, chunk))
        if self.cache is not None:
            model = SimpleNamespace(generate_until=generate_until)
            stored = self.cache.execute(model, "generate_until", requests)
            hits = ((n, text) for n, text in zip(chunk, stored, strict=True) if n not in fresh)
            return {n: Reply.from_json(json.loads(text)) for n, text in hits} | fresh
        if requests:
            generate_until(requests)
        return fresh


def _in_asking_order(items: Sequence[Item], indices: list[int]) -> deque[list[int]]:
    """Each image's items as a group. Groups with the same references follow one another, so that
    our caches and the server's still hold those.
    """
    by_references: dict[Any, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for index in indices:
        by_references[items[index].references[:1]][items[index].image].append(index)
    return deque(group for by_image in by_references.values() for group in by_image.values())


def _dealt(
    groups: deque[list[int]], ranks: int, first: float, size: float
) -> list[list[list[int]]]:
    """For each round, a chunk for each rank. The last round is shared out evenly."""
    rounds: list[list[list[int]]] = []
    left = sum(map(len, groups))
    while groups:
        most = size if rounds else first
        rounds.append([[] for _ in range(ranks)])
        for rank, chunk in enumerate(rounds[-1]):
            fair = left / (ranks - rank)
            while (
                groups and len(chunk) < fair and (not chunk or len(chunk) + len(groups[0]) <= most)
            ):
                chunk += groups.popleft()
            left -= len(chunk)
    return rounds


def _from_all_ranks(value: T) -> list[T]:
    if not dist.is_initialized():
        return [value]
    values = [value] * dist.get_world_size()
    dist.all_gather_object(values, value)
    return values
