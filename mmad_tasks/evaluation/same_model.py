"""Whether a server still holds the model that gave the saved replies, judged from new ones.

A sampled model differs from its own saved replies, so a difference alone shows nothing. But the
same model has no reason to favour its new reply over the saved one when it is asked a third time,
nor to be right more often now than then. Both are sign tests.
"""

import math
from collections.abc import Callable, Hashable, Sequence

from mmad_tasks.core.kind import Record

FIRST_ASKED, ASKED_AGAIN = 20, 12
_LEVEL = 0.0005  # Of each test, for a model that is sampled or does not repeat itself.
_STEADY_DIFFERENCES = 3  # Enough for a greedy model that repeats every one of them.

# A long reply's later words vary with a server's batches, so only its opening is compared.
_TRAITS: tuple[Callable[[Record], Hashable], ...] = (
    lambda record: record.credit >= 0.5,
    lambda record: record.reading,
    lambda record: record.reply.strip()[:16],
)


def differences(saved: Record, new: Record) -> int:
    return sum(trait(saved) != trait(new) for trait in _TRAITS)


def is_another_model(
    pairs: Sequence[tuple[Record, Record]],
    triples: Sequence[tuple[Record, Record, Record]],
    sampled: bool,
) -> bool:
    """`pairs` has saved and new records. `triples` adds a third to some of those that differ."""
    worse = sum(new.credit < saved.credit for saved, new in pairs)
    better = sum(new.credit > saved.credit for saved, new in pairs)
    if _chance(max(worse, better), min(worse, better)) <= _LEVEL:
        return True
    for trait in _TRAITS:
        values = [tuple(map(trait, triple)) for triple in triples]
        differing = [(saved, new, third) for saved, new, third in values if saved != new]
        repeated = sum(third == new for _, new, third in differing)
        returned = sum(third == saved for saved, _, third in differing)
        # Right or wrong has so few values that it repeats by chance.
        steady = not sampled and trait is not _TRAITS[0] and all(x[1] == x[2] for x in values)
        if _chance(repeated, returned) <= _LEVEL or (steady and repeated >= _STEADY_DIFFERENCES):
            return True
    return False


def _chance(heads: int, tails: int) -> float:
    """That a fair coin shows at least so many heads."""
    throws = heads + tails
    return sum(math.comb(throws, n) for n in range(heads, throws + 1)) / 2**throws
