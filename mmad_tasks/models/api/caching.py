"""Using a provider's prompt cache: which prefixes to mark, and which request goes first.

A prefix is a prompt up to the end of one of its images. Requests that are sent together all miss
the cache, so one request warms a prefix while those that share it wait.
"""

import re
from collections import Counter, defaultdict, deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import chain, islice, pairwise
from typing import Any

from more_itertools import map_reduce

from mmad_tasks.core.request import Picture, Prompt, Request
from mmad_tasks.evaluation.asker import Queue
from mmad_tasks.models.api.content import Encoded, Images

Prefix = tuple[str, Prompt]  # With the system message.
_GROUPS_AHEAD = 24  # Groups that share a reference are neighbours, apart from other tasks' groups.
_MOST_MARKS = 4
_WAITING_A_SLOT = 64  # One reference may serve a whole dataset.


@dataclass(frozen=True)
class Caching:
    warms: bool = False
    mark: dict[str, Any] = field(default_factory=dict)  # For the part that ends a prefix.
    fields: dict[str, Any] = field(default_factory=dict)  # For the body.


def caching_of(model: str) -> Caching:
    """By the name, since a server that needs marks does not say so: it only charges more."""
    name = model.lower()
    version = re.search(r"\bgpt-?(\d)(?:\.(\d+))?(?![\db])", name)
    if version and (int(version[1]), int(version[2] or 0)) >= (5, 6):
        explicit = {"mode": "explicit"}  # Or OpenAI would charge for writing every whole prompt.
        return Caching(
            True, {"prompt_cache_breakpoint": explicit}, {"prompt_cache_options": explicit}
        )
    if "claude" in name:
        return Caching(True, {"cache_control": {"type": "ephemeral"}})
    return Caching(warms=bool(version) or "gemini" in name)


@dataclass(frozen=True, eq=False)
class Call:
    request: Request
    prompt: Prompt  # In the order in which it is sent.
    images: dict[Picture, Encoded]
    shared: list[Prefix]  # Those worth caching, the shortest first.


class Order:
    """Takes requests from the queue, and hands out those that need not wait."""

    def __init__(
        self, queue: Queue, images: Images, warm: set[Prefix] | None, interleaves: bool, width: int
    ) -> None:
        """`warm` holds what the server has cached, and is None if no request is to wait."""
        self._queue, self._images, self._warm, self._interleaves = queue, images, warm, interleaves
        self._room = _WAITING_A_SLOT * width
        self._ready: deque[Call] = deque()
        self._warming: dict[Prefix, Call] = {}
        self._waiting: dict[Call, list[Call]] = defaultdict(list)  # By whom they wait for.
        self._chosen = set(warm or ())

    def next(self) -> Call | None:
        while self._ready or (self._queue and self._room > 0):
            if not self._ready:
                self._take(self._queue.popleft())
                continue
            call = self._ready.popleft()
            cold = [prefix for prefix in call.shared if prefix not in (self._warm or ())]
            if first := next((self._warming[x] for x in cold if x in self._warming), None):
                self._waiting[first].append(call)
                self._room -= 1
            else:
                self._warming |= dict.fromkeys(cold, call)
                return call
        return None

    def ended(self, call: Call, answered: bool) -> None:
        for prefix in call.shared:
            if self._warming.get(prefix) is call:
                del self._warming[prefix]
        released = self._waiting.pop(call, [])
        self._room += len(released)
        if not answered:
            self.put_back(released)  # The caller may give up, and empty the queue.
        elif self._warm is not None:
            self._warm.update(call.shared)
            self._ready.extendleft(reversed(released))

    def put_back(self, calls: Iterable[Call]) -> None:
        groups = map_reduce((call.request for call in calls), lambda x: tuple(x.pictures))
        self._queue.extendleft(reversed(groups.values()))

    def close(self) -> None:
        """Return to the queue what has not been handed out."""
        self.put_back(chain(self._ready, *self._waiting.values()))

    def _take(self, group: list[Request]) -> None:
        uses: Counter[Prefix | None] = Counter()
        if self._warm is not None:
            for requests in (group, *islice(self._queue, _GROUPS_AHEAD)):
                for request in requests:
                    uses.update(self._prefixes(request) * (1 + request.followed))
        for request in group:
            prefixes = self._prefixes(request)
            # A prefix is worth a write only if it serves a request that no longer one serves.
            self._chosen.update(
                prefix
                for prefix, longer in pairwise([*prefixes, None])
                if prefix and uses[prefix] > max(1, uses[longer])
            )
            shared = [prefix for prefix in prefixes if prefix in self._chosen][-_MOST_MARKS:]
            self._ready.append(
                Call(request, self._prompt(request), self._images.of(request), shared)
            )

    def _prompt(self, request: Request) -> Prompt:
        """Under --force_simple, the host's order."""
        return request.prompt if self._interleaves else (request.text, *request.pictures)

    def _prefixes(self, request: Request) -> list[Prefix]:
        prompt = self._prompt(request)
        ends = (n + 1 for n, part in enumerate(prompt) if isinstance(part, Picture))
        return [(request.system, prompt[:end]) for end in ends]
