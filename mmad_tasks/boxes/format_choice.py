"""Settling how a model's boxes are to be read, before the benchmark's first request."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from mmad_tasks.boxes import probe
from mmad_tasks.boxes.families import Family, family_of
from mmad_tasks.boxes.formats import FORMATS
from mmad_tasks.boxes.query import BoxQuery, score_boxes
from mmad_tasks.boxes.resizing import check_size_is_kept
from mmad_tasks.core.identity import Identity
from mmad_tasks.core.kind import SomeIdentity, Trial
from mmad_tasks.core.request import Request, Size
from mmad_tasks.core.settings import bad_setting
from mmad_tasks.errors import MMADError, log

_PRECISE = 0.85


def as_declared(identity: SomeIdentity, setting: str) -> SomeIdentity:
    """With the format that the user set, or else the family's, if the model has a known one."""
    if setting not in ("auto", *FORMATS):
        raise bad_setting("MMAD_BOX_FORMAT", f"one of auto, {', '.join(FORMATS)}")
    family = _family(identity)
    box_format = setting if setting != "auto" else family.box_format if family else None
    official = identity.protocol.prompt is None  # A prompt of one's own gets no added sentence.
    return replace(
        identity,
        box_format=box_format,
        box_format_from="setting" if setting != "auto" else "family" if family else None,
        box_hint=family.hint_for(box_format) if family and box_format and official else "",
    )


def as_tried(declared: SomeIdentity, sizes: Sequence[Size], trial: Trial) -> SomeIdentity:
    """With the format that the probe shows, once it is clear that pixels can be trusted."""
    identity, family = declared, _family(declared)
    if trial.can_ask:
        requests = trial.requests(declared)
        is_loose = False
        if declared.box_format_from != "setting":
            identity, is_loose = _as_probed(declared, requests, trial)
        is_pixels = identity.box_format == "pixels"
        # Boxes that fit another format loosely, or none, may be pixels of a resized image.
        if (is_pixels or is_loose) and not trial.seen_size(sizes[0]):
            presumed = is_pixels and family is not None and family.counts_patches
            check_size_is_kept(trial, requests, sizes, identity, presumed)
    if not identity.box_format:
        raise MMADError(
            f"The box format of the model {identity.model.name!r} is not known, and its boxes on "
            "the probe's generated images showed none. A wrong format gives a plausible low score, "
            f"so set MMAD_BOX_FORMAT to one of {', '.join(FORMATS)}. The task mmad_bbox_probe "
            "keeps its replies about those images."
        )
    return identity


def as_seen(query: BoxQuery, identity: Identity) -> BoxQuery:
    seen = dict(identity.resized).get(query.sent_size)
    return replace(query, seen_size=seen) if seen else query


def _as_probed(
    declared: SomeIdentity, requests: Sequence[Request], trial: Trial
) -> tuple[SomeIdentity, bool]:
    """The identity, and whether the model gave boxes that no format fits precisely."""
    items: list[Any] = [request.item for request in requests]
    records = [
        score_boxes(replace(item, seen_size=trial.seen_size(item.sent_size)), response, "pixels")
        for item, response in zip(items, trial.ask(requests, needed=True), strict=True)
        if not response.failure
    ]
    fits = probe.format_fits(records)
    is_loose = max(fits.values()) < _PRECISE and any(record.reading for record in records)
    # The prompt stays as it was probed, even if its hint names another format.
    if declared.box_format in probe.fitting_formats(fits):
        return replace(declared, box_format_from="probe"), is_loose
    if not (shown := probe.fitting_format(fits)):
        return declared, is_loose
    if declared.box_format:
        log.info("The model's boxes have the format %s, unlike its family's.", shown)
    return replace(declared, box_format=shown, box_format_from="probe"), is_loose


def _family(identity: Identity) -> Family | None:
    return family_of(identity.model.base or identity.model.name, identity.model.config)
