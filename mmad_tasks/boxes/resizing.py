"""Whether a back end resizes an image again, which moves every box that is given in pixels."""

import math
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean
from typing import cast

from mmad_tasks.boxes.formats import MAX_PIXELS, PATCH
from mmad_tasks.boxes.probe import FITS_FROM
from mmad_tasks.boxes.query import BoxQuery, BoxRecord, score_boxes
from mmad_tasks.boxes.wording import box_prompt
from mmad_tasks.core.identity import Identity
from mmad_tasks.core.kind import Trial
from mmad_tasks.core.request import Picture, Request, Size
from mmad_tasks.errors import MMADError

# A resize adds or takes at least a row of patches. An image's start and end tokens are fewer.
_FEWEST_SHARE, _MOST_SHARE = 0.99, 1.05
_SCALES = [n / 200 for n in range(20, 800)]


def check_size_is_kept(
    trial: Trial, probe: Sequence[Request], sizes: Sequence[Size], run: Identity, presumed: bool
) -> None:
    """Raise an MMADError if the model answers in pixels of a resized image.

    A back end's limits are on the area, so the run's smallest and largest sizes stand for all.
    `presumed` says that the model is known to answer so, with a token for each patch.
    """
    extremes = dict.fromkeys([min(sizes, key=math.prod), max(sizes, key=math.prod)])
    for n, size in enumerate(extremes):
        requests = [_sent_at(request, size, run) for request in probe[3 * n : 3 * n + 3]]
        if seen := _resized(trial, requests, size, run.box_format or "pixels", presumed):
            raise MMADError(
                f"The back end resizes a {size[0]}x{size[1]} image to about {seen[0]}x{seen[1]}, "
                "so boxes in pixels would get a wrong score. Give it (for vLLM, in "
                f"--mm-processor-kwargs) a max_pixels of {MAX_PIXELS} or more and a min_pixels of "
                "50176 or less."
            )


def _resized(
    trial: Trial, requests: Sequence[Request], size: Size, box_format: str, presumed: bool
) -> Size | None:
    """The size to which an image is resized, if there is evidence that it is."""
    records = _records(trial, requests[:1])
    tokens = records[0].input_tokens and _image_tokens(trial, requests[0], records[0])
    area = (tokens or 0) * PATCH**2
    if (
        _FEWEST_SHARE <= area / math.prod(size) <= _MOST_SHARE
        or _fit(records, size, box_format) >= 0.9
    ):
        return None
    records += _records(trial, requests[1:])
    as_sent = _fit(records, size, box_format)
    precise = max(0.8, as_sent + 0.15)
    if not tokens:  # Then only boxes that are precise at another size are evidence.
        seen = max(_possible_sizes(size), key=lambda seen: _fit(records, seen))
        return seen if _fit(records, seen) >= precise else None
    # Another architecture counts tokens another way, so the boxes have a say.
    seen = min(_possible_sizes(size), key=lambda seen: abs(math.prod(seen) - area))
    resized = _fit(records, seen)
    if presumed:
        return None if as_sent >= max(FITS_FROM, resized) or as_sent > 2 * resized + 0.02 else seen
    is_near = 0.8 < area / math.prod(size) < 1.25  # Loose boxes may favour such a size by chance.
    return seen if resized >= (precise if is_near else max(FITS_FROM, as_sent + 0.1)) else None


def _possible_sizes(size: Size) -> list[Size]:
    """Qwen2.5-VL rounds to whole patches: down when it shrinks an image, and up when it grows."""

    def scaled(side: int, scale: float) -> int:
        return PATCH * max(1, (math.floor if scale < 1 else math.ceil)(side * scale / PATCH))

    return sorted({(scaled(size[0], x), scaled(size[1], x)) for x in _SCALES} - {size})


def _image_tokens(trial: Trial, request: Request, record: BoxRecord) -> int:
    """What one image more or less changes in the prompt's tokens, or 0 if that is not counted."""
    first = request.pictures[0]
    others = tuple(part for part in request.prompt if part != first)
    # With one image, text alone is the last resort, since some servers fail on it.
    for prompt in [others] if len(request.pictures) > 1 else [(first, *request.prompt), others]:
        (other,) = trial.ask([replace(request, prompt=prompt)])
        if not other.failure:
            break
    return abs(other.input_tokens - (record.input_tokens or 0)) if other.input_tokens else 0


def _sent_at(request: Request, size: Size, run: Identity) -> Request:
    item = replace(cast(BoxQuery, request.item), sent_size=size)
    sized = {x.key: x._replace(size=size) for x in request.pictures}
    # The text is made anew, since it may state the size.
    prompt = (sized[x.key] if isinstance(x, Picture) else x for x in box_prompt(item, run))
    return replace(request, item=item, prompt=tuple(prompt))


def _records(trial: Trial, requests: Sequence[Request]) -> list[BoxRecord]:
    pairs = zip(requests, trial.ask(requests), strict=True)
    return [score_boxes(request.item, response, "pixels") for request, response in pairs]  # type: ignore[arg-type]


def _fit(records: Sequence[BoxRecord], seen: Size, box_format: str = "pixels") -> float:
    return fmean(score_boxes(replace(x, seen_size=seen), x, box_format).iou for x in records)
