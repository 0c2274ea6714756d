"""A run: one task's records, what it knows about itself, and what they add up to."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from mmad_tasks.core.identity import Identity
from mmad_tasks.core.image_keys import category_of, source_of
from mmad_tasks.core.intervals import interval
from mmad_tasks.core.kind import Kind, Result
from mmad_tasks.core.request import API_LIMITS, DEFAULT_GENERATION
from mmad_tasks.kinds import kind_of
from mmad_tasks.runs.usage import Usage, projected, usage_of

# A larger share of rejected requests points to a fault of the set-up, not of the requests.
MOST_REJECTED = 0.01


@dataclass(frozen=True)
class Reused:
    """The replies that an earlier attempt or the cache gave, and when they had arrived."""

    count: int
    first: str
    last: str


@dataclass(frozen=True, kw_only=True)
class RunInfo(Identity):
    """A run's identity, and its circumstances."""

    settings: dict[str, str] = field(default_factory=dict)  # The MMAD_ variables that applied.
    # The generation settings that the user gave, and the host's flags that may bear on a reply.
    given_generation: dict[str, Any] | None = None
    flags: dict[str, str] = field(default_factory=dict)
    # All the images of its split, if the limit or the offset left some unasked.
    split_images: tuple[str, ...] = ()
    date: str = ""  # When it ended, in ISO 8601 and UTC.
    versions: dict[str, str] = field(default_factory=dict)
    reused: Reused | None = None
    whole: int | None = None  # The task's requests without --limit and --offset.
    pace: float | None = None  # The seconds that a request would add to a long run.

    def facts(self) -> dict[str, str]:
        """A limit of ours that yielded to a server does not make another run, since how far it
        yields depends on which requests an attempt had left.
        """
        given = self.given_generation
        generation = dict(self.generation)
        if given is not None and not given.keys() & {"max_new_tokens", *API_LIMITS}:
            least = DEFAULT_GENERATION["max_new_tokens"]
            generation["max_new_tokens"] = max(least, generation.get("max_new_tokens", 0))
        if given is not None and "reasoning_limit" not in given:
            generation.pop("reasoning_limit", None)
        return Identity.facts(replace(self, generation=generation))


@dataclass(frozen=True)
class Run:
    info: RunInfo
    records: Sequence[Any] = field(repr=False)  # Of the type that its kind makes.

    @property
    def kind(self) -> Kind[Any, Any]:
        return kind_of(self.info.protocol)

    @cached_property
    def result(self) -> Result:
        return self.kind.result(self.records)

    @property
    def metrics(self) -> dict[str, float]:
        return self.result.metrics

    @cached_property
    def counted(self) -> dict[str, tuple[Any, float]]:
        """Its whole questions or its images, sorted so that the records' order cannot matter."""
        return dict(sorted(self.kind.counted(self.records).items()))

    @cached_property
    def ci95(self) -> tuple[float, float]:
        tally = self.kind.tally(list(self.counted.values()))
        return interval(tally.by_image, self.kind.tally_scores)

    @cached_property
    def rejected(self) -> list[Any]:
        """The records that the server refused for good. They leave the run finished."""
        rejected = [record for record in self.records if record.failure == "rejected"]
        return rejected if len(rejected) <= MOST_REJECTED * len(self.records) else []

    @cached_property
    def failures(self) -> Counter[str]:
        """The messages of the requests that are still to be answered."""
        failures = ("failed",) if self.rejected else ("failed", "rejected")
        return Counter(record.reply for record in self.records if record.failure in failures)

    @cached_property
    def usage(self) -> Usage:
        info, answers = self.info, [record for record in self.records if not record.failure]
        usage = usage_of(answers, info.model, info.date) | {"projected": None}
        is_partial = info.limit or info.offset or self.failures
        if is_partial and info.whole and 0 < len(answers) < info.whole:
            usage["projected"] = projected(usage, info.whole, info.pace)
        return usage

    @property
    def scores(self) -> dict[str, Any]:
        """What `mmad score --json` prints."""
        scores = {
            **self.metrics,
            "ci95": self.ci95,
            "signature": self.info.signature,
            "task": self.info.task,
            "model": self.info.model.name,
            "replies": len(self.records),
            "failed_requests": self.failures.total(),
            "rejected_requests": len(self.rejected),
            "reused_replies": self.info.reused.count if self.info.reused else 0,
            "usage": self.usage,
            **self.result.breakdowns,
        }
        return as_json(scores)

    def to_pandas(self) -> Any:
        """A DataFrame with a row for each request."""
        import pandas  # It takes a second, which no command should pay.

        return pandas.DataFrame(
            vars(x) | {"source": source_of(x.image), "category": category_of(x.image)} | traits
            for x, traits in zip(self.records, self.kind.traits(self.records), strict=True)
        )


def as_json(value: Any) -> Any:
    """As it would come back from strict JSON: with lists for tuples, and None for NaN."""
    if isinstance(value, dict):
        return {key: as_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [as_json(item) for item in value]
    if isinstance(value, float):
        return None if math.isnan(value) else float(value)
    return value
