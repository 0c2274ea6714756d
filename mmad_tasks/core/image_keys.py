"""What an image's key, such as `VisA/candle/test/good/0001.JPG`, says about the image."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable

SOURCES = ("MVTec", "MVTec-LOCO", "VisA", "GoodsAD")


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
    return "good" in key.split("/")[:-1]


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
