"""Asking one task's requests in rounds, which are saved as they end.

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

from mmad_tasks.benchmark.records import Item
from mmad_tasks.benchmark.replies import is_failure
from mmad_tasks.benchmark.summary import printable
from mmad_tasks.errors import MMADError
from mmad_tasks.host import backends
from mmad_tasks.host.journal import Journal
from mmad_tasks.host.reply import Reply

if TYPE_CHECKING:
    from mmad_tasks.host.task import MMADTask

T = TypeVar("T")

CHUNK = 256
# A chunk ends by waiting for its slowest request, so a wide back end gets a multiple of its width.
_WAVES = 4
# A wrong key or address shows within this many requests, each of which the host tries five times.
FIRST_CHUNK = 56


def ask_all(task: MMADTask, lm: Any, cache: Any, journal: Journal | None) -> dict[int, Reply]:
    """A reply for each selected item, on every rank."""
    replies = _from_all_ranks(journal.load() if journal else {})[0]
    rank, ranks = (dist.get_rank(), dist.get_world_size()) if dist.is_initialized() else (0, 1)
    pending = _in_asking_order(task.plan.items, [n for n in task.selected if n not in replies])
    # A back end that cannot be called twice gets all at once.
    size = max(CHUNK, _WAVES * backends.width(lm)) if backends.allows_many_calls(lm) else math.inf
    first = min(CHUNK, max(FIRST_CHUNK, backends.width(lm))) / ranks if size < math.inf else size
    rounds = _rounds(pending, ranks, first if not replies else size, size)
    task.pictures.expect(
        task.plan.pictures(task.plan.items[n] for chunks in rounds for n in chunks[rank])
    )

    progress = tqdm(
        desc=task.info.task,
        total=len(task.selected),
        initial=len(replies),
        disable=rank > 0,
        unit="request",
    )
    with progress, backends.adjusted(lm), backends.short_usage_history() as fold_usage:
        for chunks in rounds:
            padding = (
                max(map(len, chunks)) - len(chunks[rank]) if backends.needs_equal_calls(lm) else 0
            )
            mine = _ask_chunk(task, lm, cache, chunks[rank] + chunks[0][:1] * padding)
            arrived = {
                n: theirs[n]
                for theirs, chunk in zip(_from_all_ranks(mine), chunks, strict=True)
                for n in chunk
            }
            answered = {n: reply for n, reply in arrived.items() if not is_failure(reply)}
            if not replies and not answered:
                raise MMADError(
                    f"None of the first {len(arrived)} requests succeeded. Check the model's name, "
                    f"address and key. The back end said: {printable(next(iter(arrived.values())))}"
                )
            if journal:
                journal.append(answered)
            replies |= arrived
            progress.update(len(arrived))
            fold_usage()
    return replies


def _in_asking_order(items: Sequence[Item], indices: list[int]) -> deque[list[int]]:
    """Each image's items as a group. Groups with the same references follow one another, so that
    our caches and the server's still hold those.
    """
    by_references: dict[Any, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for index in indices:
        by_references[items[index].references[:1]][items[index].image].append(index)
    return deque(group for by_image in by_references.values() for group in by_image.values())


def _rounds(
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


def _ask_chunk(task: MMADTask, lm: Any, cache: Any, chunk: list[int]) -> dict[int, Reply]:
    fresh: dict[int, Reply] = {}

    def generate_until(requests: list[Instance]) -> list[str]:
        replies = backends.ask(lm, requests, task.info.generation["max_new_tokens"])
        if task.pictures.error:
            raise task.pictures.error
        fresh.update(zip((request.doc_id for request in requests), replies, strict=True))
        # The host's cache stores any text but "", and would forget that a reply was cut off.
        return ["" if is_failure(reply) else json.dumps(reply.to_json()) for reply in replies]

    requests = list(map(task.request, chunk))
    if cache is None:
        stored = generate_until(requests) if requests else []
    else:
        stored = cache.execute(
            SimpleNamespace(generate_until=generate_until), "generate_until", requests
        )
    return {
        n: fresh[n] if n in fresh else Reply.from_json(json.loads(text))
        for n, text in zip(chunk, stored, strict=True)
    }


def _from_all_ranks(value: T) -> list[T]:
    if not dist.is_initialized():
        return [value]
    values = [value] * dist.get_world_size()
    dist.all_gather_object(values, value)
    return values
