"""`mmad report`: the page as one file, with as many failures and pictures as fit."""

import base64
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from markupsafe import Markup

from mmad_tasks.command.report.page import Page
from mmad_tasks.command.report.pictures import PictureFile, Pictures
from mmad_tasks.core.image_keys import SOURCES, source_of
from mmad_tasks.core.writing import write_whole
from mmad_tasks.errors import MMADError, log
from mmad_tasks.runs.run import Run

_PAGE_BYTES = 14_800_000
_MOST_CARDS = 1000
_TEXT_SHARE = 1 / 3  # Of the bytes that the tables leave. The pictures get the rest.
_PICTURE_BYTES = 32_000  # The least that one may take, in base64. It sets how many there are.
_PICTURE_PIXELS = 1024 * 1024
_PIXELS_A_BYTE = 16  # As most photographs compress, so that few are encoded twice.
_MOST_SKIPPED = 20  # Cards that turn out too long, before the search for shorter ones ends.
_THREADS = 4  # Each holds a decoded image of up to 9 million pixels.


def write_report(runs: Sequence[Run], output: Path) -> None:
    page = Page(runs, served=False)
    room = _PAGE_BYTES - _bytes("".join(page.parts()))
    if room < 0:
        raise MMADError(f"{len(runs)} runs do not fit in one page. Name fewer, or use `mmad view`.")
    cards, files = _choose(page, room)
    embedded = _embed(page.pictures, files, room - sum(map(_bytes, cards)))
    if lacking := len(files) - len(embedded):
        log.info("%s", page.pictures.notice())
    origins = {source_of(x.picture.key) for x in files if x.id in embedded}
    licensed = [name for name in SOURCES if name in origins]
    parts = page.parts(cards=cards, embedded=embedded, licensed=licensed, lacking=lacking)
    write_whole(output, "".join(parts))


def _choose(page: Page, room: int) -> tuple[list[Markup], list[PictureFile]]:
    """The cards that the page holds, and their pictures."""
    text_room, picture_room = room * _TEXT_SHARE, room * (1 - _TEXT_SHARE) // _PICTURE_BYTES
    cards: list[Markup] = []
    held: dict[PictureFile, None] = {}
    skipped = 0
    for case in page.cases({}):
        new = sorted(page.files(case) - held.keys(), key=lambda file: file.picture.key)
        if len(new) > picture_room:
            continue
        card = page.card(case)
        if _bytes(card) > text_room:
            skipped += 1
        else:
            cards.append(card)
            held |= dict.fromkeys(new)
            text_room -= _bytes(card)
            picture_room -= sum(bool(page.pictures.size(file)) for file in new)
        if len(cards) == _MOST_CARDS or skipped == _MOST_SKIPPED:
            break
    return cards, list(held)


def _embed(pictures: Pictures, files: Sequence[PictureFile], room: int) -> dict[str, Markup]:
    """Data addresses by id. The pictures share the room equally."""
    found = [file for file in files if pictures.size(file)]
    max_bytes = 3 / 4 * room / max(1, len(found)) - 200  # Base64, and the markup around it.
    pixels = min(_PICTURE_PIXELS, int(max_bytes * _PIXELS_A_BYTE))
    with ThreadPoolExecutor(_THREADS) as pool:
        jobs = {x.id: pool.submit(pictures.webp, x, pixels, max_bytes) for x in found}
    embedded = {}
    for name, job in jobs.items():
        try:
            content = base64.b64encode(job.result()).decode()
            embedded[name] = Markup(f"data:image/webp;base64,{content}")
        except MMADError as error:
            pictures.missing[name] = str(error)
    return embedded


def _bytes(text: str) -> int:
    return len(text.encode(errors="replace"))
