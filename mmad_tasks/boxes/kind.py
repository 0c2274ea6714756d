"""Boxes around defects, from an annotation's entry to a run's scores."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from mmad_tasks.boxes import format_choice, metrics, probe
from mmad_tasks.boxes.entry import BoxEntry
from mmad_tasks.boxes.formats import FORMATS, sent_size
from mmad_tasks.boxes.parsing import PARSER_VERSION
from mmad_tasks.boxes.query import BoxQuery, BoxRecord, score_boxes
from mmad_tasks.boxes.wording import box_prompt
from mmad_tasks.core.identity import Identity
from mmad_tasks.core.image_keys import full_category, in_table_order, source_of
from mmad_tasks.core.intervals import Tally
from mmad_tasks.core.kind import Kind, Result, SomeIdentity, Trial
from mmad_tasks.core.protocol import Protocol
from mmad_tasks.core.request import Item, Prompt, Response, Size
from mmad_tasks.core.settings import Settings
from mmad_tasks.core.template import NAMES, Context, check_template
from mmad_tasks.core.terminal import listed, number, text_table
from mmad_tasks.dataset import pins
from mmad_tasks.errors import MMADError

_PROTOCOL_KEYS = {"asks", "dataset", "references", "lite", "shots", "system", "prompt"}
# A model that speaks the format seldom overflows it; a wrong format overflows in most boxes.
_SUSPECT_OUT_OF_RANGE = 0.2


class Boxes(Kind[BoxQuery, BoxRecord]):
    name = "boxes"
    annotations, entry_type, item_type = pins.BOXES, BoxEntry, BoxQuery
    settings = ("box_size",)
    readers = {"parser": PARSER_VERSION}  # noqa: RUF012
    headline, decimals = "mask_iou", 4
    lower_is_better = ("no_box", "out_of_range")
    units, official_units = "images", metrics.OFFICIAL_IMAGES

    def check(self, protocol: Protocol) -> None:
        if protocol.size:
            raise ValueError("size is for questions. For boxes, set MMAD_BOX_SIZE")
        if protocol.departures().keys() - _PROTOCOL_KEYS or protocol.shots > 1:
            raise ValueError(
                "boxes take only dataset, references, lite, shots (0 or 1), system and prompt"
            )
        check_template(protocol, NAMES)

    def items(
        self, shown: Item, entry: BoxEntry, protocol: Protocol, settings: Settings
    ) -> list[BoxQuery]:
        size = (entry.width, entry.height)
        sent, boxes = self.sent_size(size, settings), tuple(entry.gt_boxes)
        return [BoxQuery(**vars(shown), size=size, sent_size=sent, true_boxes=boxes)]

    def sent_size(self, original: Size, settings: Settings) -> Size:
        return sent_size(original, settings.box_size)

    def check_image(self, item: BoxQuery, original: Size) -> None:
        if original != item.size:
            raise MMADError(
                "{} is {}x{}, but {} says {}x{}, so its boxes would not fit. Use the original "
                "image.".format(item.image, *original, self.annotations, *item.size)
            )

    def start(
        self, identity: SomeIdentity, items: Sequence[BoxQuery], settings: Settings, trial: Trial
    ) -> SomeIdentity:
        sizes = sorted({item.sent_size for item in items})
        resized = ((size, trial.seen_size(size) or size) for size in sizes)
        identity = replace(identity, resized=tuple(pair for pair in resized if pair[0] != pair[1]))
        return self._settle(format_choice.as_declared(identity, settings.box_format), sizes, trial)

    def _settle(self, declared: SomeIdentity, sizes: list[Size], trial: Trial) -> SomeIdentity:
        return format_choice.as_tried(declared, sizes, trial)

    def prompt(self, item: BoxQuery, identity: Identity, context: Context) -> Prompt:
        return box_prompt(item, identity)

    def columns(self, item: BoxQuery) -> dict[str, Any]:
        return {name: getattr(item, name) for name in ("true_boxes", "size", "sent_size")}

    def truth(self, item: BoxQuery) -> str:
        return str(list(map(list, item.true_boxes)))

    def score(self, item: BoxQuery, response: Response, identity: Identity) -> BoxRecord:
        if identity.box_format not in FORMATS:
            raise ValueError(f"box_format, in line 1, must be one of {', '.join(FORMATS)}")
        return score_boxes(format_choice.as_seen(item, identity), response, identity.box_format)

    def result(self, records: Sequence[BoxRecord]) -> Result:
        scores = metrics.box_metrics(records)
        levels = {"by_source": source_of, "by_category": full_category}
        groups = {level: metrics.grouped(records, name_of) for level, name_of in levels.items()}
        breakdowns = {
            level: {name: metrics.overlap_metrics(group) for name, group in groups[level].items()}
            for level in levels
        }
        overall = metrics.overlap_metrics(records)
        rows = [
            (name, groups[level][name], overlap)
            for level in reversed(levels)
            for name, overlap in breakdowns[level].items()
        ]
        cells = (
            [name, f"{len(group):,}", *(number(value, 4) for value in overlap.values())]
            for name, group, overlap in [*rows, ("All", records, overall)]
        )
        table = text_table(["", "images", *overall], cells)
        lines = [table, "", listed(scores, self.lower_is_better, 4)]
        if scores["out_of_range"] >= _SUSPECT_OUT_OF_RANGE:
            lines.append(
                "Many boxes overflow the image, so the box format looks wrong. Find the right one "
                "with --tasks mmad_bbox_probe, then apply it with `mmad score RUN --box-format F`."
            )
        return Result(scores, breakdowns, lines)

    def counted(self, records: Sequence[BoxRecord]) -> dict[str, tuple[BoxRecord, float]]:
        return {record.image: (record, record.iou) for record in records}

    def tally(self, counted: Sequence[tuple[BoxRecord, float]]) -> Tally:
        """Counts with the shape (image, source, 2), whose last axis is IoU and images."""
        sources = in_table_order(source_of(record.image) for record, _ in counted)
        counts = np.zeros((len(counted), len(sources), 2))
        for n, (record, iou) in enumerate(counted):
            counts[n, sources.index(source_of(record.image))] = iou, 1
        return Tally(sources, counts)

    def tally_scores(self, counts: np.ndarray) -> np.ndarray:
        counts = np.concatenate([counts.sum(axis=-2, keepdims=True), counts], axis=-2)
        with np.errstate(invalid="ignore"):  # A resample may miss a small source.
            return counts[..., 0] / counts[..., 1]


class Probe(Boxes):
    """The task mmad_bbox_probe, whose result is a box format."""

    name, headline, is_a_score = "probe", "best_fit", False

    def check(self, protocol: Protocol) -> None:
        if protocol.asks != "boxes":
            raise ValueError("the probe asks for boxes")
        super().check(protocol)

    def _settle(self, declared: SomeIdentity, sizes: list[Size], trial: Trial) -> SomeIdentity:
        return replace(declared, box_format=declared.box_format or "pixels")  # It tries them all.

    def result(self, records: Sequence[BoxRecord]) -> Result:
        fits = probe.format_fits(records)
        scores = {"best_fit": max(fits.values())} | {f"fit_{name}": fits[name] for name in fits}
        table = text_table(["Format", "Fit (mean IoU)"], ([x, number(fits[x])] for x in fits))
        verdict = "None of the formats fits: this model did not box the glaring defects."
        if best := probe.fitting_format(fits):
            verdict = f"Set MMAD_BOX_FORMAT={best} for this model."
        return Result(scores, super().result(records).breakdowns, [table, "", verdict])

    def counted(self, records: Sequence[BoxRecord]) -> dict[str, tuple[BoxRecord, float]]:
        fits = probe.format_fits(records)
        best = max(fits, key=fits.__getitem__)
        return super().counted([score_boxes(record, record, best) for record in records])
