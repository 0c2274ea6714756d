"""Replies on the disk, each under what was asked: the model, the request and the images' content.

An unfinished run's are in its output folder, until it finishes. Those of --use_cache stay.
"""

import json
import uuid
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import Any, Literal, NamedTuple

from mmad_tasks.core.digest import digest
from mmad_tasks.core.identity import Identity
from mmad_tasks.core.request import Request, Response, is_sampled
from mmad_tasks.core.writing import saving, write_whole
from mmad_tasks.evaluation.asker import Responses
from mmad_tasks.evaluation.picture_cache import PictureCache
from mmad_tasks.evaluation.processes import is_first_rank
from mmad_tasks.runs.run_files import UNFINISHED

# "known" weights have a fingerprint. Those of a server are "hidden", and only its replies can show
# a change. Nothing vouches for weights "in memory", so their replies are neither saved nor reused.
Weights = Literal["known", "hidden", "in memory"]


@dataclass(frozen=True)
class Storage:
    """Where an evaluation keeps things."""

    folder: Path | None = None
    stamp: str = ""  # The start of its files' names.
    cache: Path | None = None
    weights: Weights = "hidden"
    # The caller's word on whether its model is still that of the last attempt, if it gave one.
    resume: bool | None = None
    writes: bool = field(default_factory=is_first_rank)


class Saved(NamedTuple):
    response: Response
    time: str


@dataclass(frozen=True)
class SavedFile:
    path: Path
    replies: dict[Request, Saved]  # Those that still hold for this evaluation's requests.
    only_ours: bool  # Whether it has nothing that another evaluation could need.
    vouched: bool = True  # False if it does not say what the images were.


class SavedReplies:
    def __init__(self, storage: Storage, identity: Identity, pictures: PictureCache) -> None:
        self.storage, self._pictures = storage, pictures
        self._model = digest(identity.model_facts())
        self.path = self._cache = None
        if storage.writes and storage.weights != "in memory":
            name = f"{UNFINISHED}{identity.task}_{uuid.uuid4().hex[:16]}.jsonl"
            self.path = storage.folder and storage.folder / name
            self._cache = storage.cache and storage.cache / f"mmad_{self._model}.jsonl"

    def unfinished(self, requests: list[Request]) -> list[SavedFile]:
        """What earlier attempts left in the output folder, the newest first."""
        if self.storage.resume is False:
            return []
        paths = self.path.parent.glob(f"{UNFINISHED}*.jsonl") if self.path else ()
        newest_first = sorted(paths, key=lambda path: -path.stat().st_mtime_ns)
        files = (self._read(path, requests) for path in newest_first)
        if self.storage.resume:  # Earlier attempts may have had other weights.
            return list(islice((file for file in files if file.replies), 1))
        return list(files)

    def cached(self, requests: list[Request]) -> dict[Request, Saved]:
        if not self._cache or not self._cache.is_file():
            return {}
        return self._read(self._cache, requests).replies

    def begin(self, replies: Mapping[Request, Saved], replacing: Iterable[Path]) -> None:
        """Start this attempt's file, which also proves before the run that we can write."""
        if self.path:
            write_whole(self.path, self._lines(replies))
            for path in replacing:
                path.unlink(missing_ok=True)
            if not replies:
                self.discard()

    def add(self, responses: Responses) -> None:
        time = now()
        replies = {x: Saved(y, time) for x, y in responses.items() if not y.failure}
        self._append(self.path, replies)
        self.add_to_cache(replies)

    def add_to_cache(self, replies: Mapping[Request, Saved]) -> None:
        """As in the host's own cache, a sampled reply is not kept."""
        greedy = (
            x for x in replies if not (is_sampled(x.generation) or replies[x].response.sampled)
        )
        self._append(self._cache, {request: replies[request] for request in greedy})

    def set_cache_aside(self) -> None:
        if self._cache:
            with saving(self._cache):
                self._cache.rename(self._cache.with_suffix(f".{uuid.uuid4().hex[:8]}.earlier"))

    def discard(self) -> None:
        if self.path:
            self.path.unlink(missing_ok=True)

    def _append(self, path: Path | None, replies: Mapping[Request, Saved]) -> None:
        if path and replies:
            lines = self._lines(replies)
            with saving(path), path.open("a", encoding="utf-8") as file:
                file.write(lines)

    def _lines(self, replies: Mapping[Request, Saved]) -> str:
        shown = self._pictures.shown(list(replies))
        rows = (
            {"model": self._model, "request": request.key, "images": images, "time": saved.time}
            | {"limit": request.limit_for(saved.response), "response": vars(saved.response)}
            for (request, saved), images in zip(replies.items(), shown, strict=True)
        )
        return "".join(f"\n{json.dumps(row)}" for row in rows)  # A new line, even after a torn one.

    def _read(self, path: Path, requests: list[Request]) -> SavedFile:
        by_key = defaultdict(list)
        for request in dict.fromkeys(requests):
            by_key[request.key].append(request)
        found, only_ours = [], True
        for row in _rows(path):
            ours = by_key.get(row["request"], []) if row.get("model") == self._model else []
            found += [(request, row) for request in ours if _holds(row, request)]
            only_ours &= bool(ours)
        shown = self._pictures.shown([request for request, _ in found])
        replies = {
            request: Saved(Response(**row["response"]), row["time"])
            for (request, row), images in zip(found, shown, strict=True)
            if row["images"] == images
        }
        return SavedFile(path, replies, only_ours)


def now() -> str:
    return datetime.now().astimezone().isoformat(" ", "seconds")


def _rows(path: Path) -> Iterator[dict[str, Any]]:
    with saving(path), path.open("rb") as file:
        for line in file:
            try:
                row = json.loads(line)
            except ValueError:
                continue  # A crash or a full disk tore this line; its request is asked again.
            if isinstance(row, dict):
                yield row


def _holds(row: dict[str, Any], request: Request) -> bool:
    """Whether the model would have written the same under this request's token limits."""
    response = row["response"]
    limit = request.limit_for(Response(**response))
    if response["cut_off"]:  # A server that allowed clearly less then may allow more now.
        return limit == row["limit"] and (response["output_tokens"] or limit) >= 0.9 * limit
    return limit >= row["limit"] or (response["output_tokens"] or limit) < limit
