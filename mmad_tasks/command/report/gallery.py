"""Choosing the failures that the page shows."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from more_itertools import interleave_longest, map_reduce

from mmad_tasks.boxes.query import Box, BoxRecord
from mmad_tasks.command.report import boxes
from mmad_tasks.command.report.entry import Entry
from mmad_tasks.command.report.pictures import Pictures, load_pictures
from mmad_tasks.core.image_keys import category_of, is_normal, source_of
from mmad_tasks.core.request import Size
from mmad_tasks.questions.question import DISCRIMINATION, QuestionRecord

Record = QuestionRecord | BoxRecord

_BOXES_DRAWN = 100  # A model that repeats itself can write thousands.


@dataclass(frozen=True)
class Card:
    record: Record
    facets: dict[str, str]  # What the page can filter by, in the order of spreading.

    @property
    def request_failed(self) -> bool:
        return bool(self.record.failure)

    def outline(self, drawn: Sequence[Box]) -> str:
        """An SVG path around the boxes, in the query's original pixels."""
        assert isinstance(self.record, BoxRecord)
        corners = (_clipped(box, self.record.size) for box in drawn[:_BOXES_DRAWN])
        return "".join(f"M{x1} {y1}H{x2}V{y2}H{x1}Z" for x1, y1, x2, y2 in corners)


@dataclass(frozen=True)
class Sample:
    entry: Entry
    cards: list[Card]
    failures: int
    pictures: Pictures


def sample(entry: Entry, limit: int) -> Sample:
    failed = _failures(entry)
    random.Random(0).shuffle(failed)
    cards = [Card(record, _facets(record)) for record in failed]
    cards = list(islice(_spread(cards, list(cards[0].facets)), limit)) if cards else []
    keys = [key for card in cards for key in (card.record.image, *card.record.references[:1])]
    return Sample(entry, cards, len(failed), load_pictures(entry.run.info, keys))


def _failures(entry: Entry) -> list[Record]:
    records = entry.run.records
    if entry.kind == "boxes":
        return [record for record in records if record.iou < boxes.FOUND_FROM]
    # A question fails once, however many of its rotations are wrong.
    return list({(r.image, r.number): r for r in records if not r.correct}.values())


def _facets(record: Record) -> dict[str, str]:
    return {
        "source": source_of(record.image),
        "subtask": "boxes" if isinstance(record, BoxRecord) else record.subtask,
        "failure": _failure_kind(record),
        "category": category_of(record.image),
    }


def _failure_kind(record: Record) -> str:
    if isinstance(record, BoxRecord):
        return boxes.outcome(record)
    if record.letter is None:
        return "No answer"
    if record.subtask == DISCRIMINATION:
        return "Overkill" if is_normal(record.image) else "Miss"
    return "Wrong option"


def _spread(cards: Sequence[Card], facets: Sequence[str]) -> Iterator[Card]:
    """Each value of the first facet in turn, within it each value of the next, and so on."""
    if not facets:
        yield from cards
        return
    groups = map_reduce(cards, lambda card: card.facets[facets[0]])
    yield from interleave_longest(*(_spread(group, facets[1:]) for group in groups.values()))


def _clipped(box: Box, size: Size) -> list[int]:
    return [round(min(max(x, 0), side)) for x, side in zip(box, (*size, *size), strict=True)]
