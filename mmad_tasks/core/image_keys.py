"""What an image's key, such as `VisA/candle/test/good/0001.JPG`, says about the image."""

import hashlib
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from more_itertools import map_reduce

SOURCES = ("MVTec", "MVTec-LOCO", "VisA", "GoodsAD")
# MMAD's own keys have only `good`, so they keep the official rule.
_NORMAL_FOLDER = re.compile(
    r"(?:^|/)(?:good|ok|okay|normal|nominal|pass|passed|intact|flawless|undamaged"
    r"|(?:defect|anomaly)[-_ ]?free|non?[-_ ]?defect(?:s|ive)?)/",
    re.IGNORECASE,
)


def folder_of(key: str) -> str:
    return key.partition("/")[0]


def source_of(key: str) -> str:
    folder = folder_of(key)
    return "MVTec" if folder in ("DS-MVTec", "MVTec-AD") else folder


def category_of(key: str) -> str:
    return "".join(key.split("/")[1:-1][:1])


def full_category(key: str) -> str:
    return f"{source_of(key)}/{category_of(key)}"


def is_normal(key: str) -> bool:
    """By its folders. For a score, `questions/normality.py` also reads the right answer."""
    return _NORMAL_FOLDER.search(key) is not None


def in_table_order(sources: Iterable[str]) -> list[str]:
    """The benchmark's sources in the paper's order, then a user's own."""
    present = set(sources)
    return [name for name in SOURCES if name in present] + sorted(present - set(SOURCES))


def stable_rank(text: str) -> bytes:
    """A sort key that shuffles, alike in every process and Python version."""
    return hashlib.sha256(text.encode(errors="replace")).digest()


def lite_subset(keys: Iterable[str]) -> set[str]:
    """A tenth, and at least one, of the images of each source, category and normality."""
    strata = defaultdict(list)
    for key in keys:
        strata[source_of(key), category_of(key), is_normal(key)].append(key)
    return {
        key
        for stratum in strata.values()
        for key in sorted(stratum, key=stable_rank)[: max(1, round(len(stratum) / 10))]
    }


_STRATA = (source_of, lambda key: not is_normal(key), category_of, posixpath.dirname)


def fair_order(keys: Iterable[str], level: int = 0) -> list[str]:
    """An order in which any beginning has each stratum in about its true share."""
    if level == len(_STRATA):
        return sorted(keys, key=stable_rank)
    strata: dict[Any, list[str]] = map_reduce(keys, _STRATA[level])
    places: dict[str, float] = {}
    for name in in_table_order(strata) if level == 0 else sorted(strata):
        stratum = fair_order(strata[name], level + 1)
        # A score needs each source's normal and abnormal images, so one of each comes early.
        # Other strata start at a hashed point, or the first ones would be favoured.
        start = 0 if level < 2 else stable_rank(f"start {stratum[0]}")[0] / 256
        places |= {key: (start + n) / len(stratum) for n, key in enumerate(stratum)}
    return sorted(places, key=places.__getitem__)
