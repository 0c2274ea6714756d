"""Whether a server still holds the model that gave the saved replies, judged from new ones.

A sampled model differs from its own saved replies, so a difference alone shows nothing. But the
same model has no reason to favour its new reply over the saved one when it is asked a third time,
nor to be right more or less often than in its saved replies. Both are binomial tests.

In the tests' simulations, a sampled model was taken for another in at most 0.3% of resumes, and an
unsteady greedy one in at most 2%. A model that is always wrong was found in at least 99%, and a
steady greedy one that differs in 30% of its answers in at least 95%.
"""

import math
from collections.abc import Callable, Hashable, Sequence

from mmad_tasks.core.kind import Record

FIRST_ASKED, ASKED_AGAIN = 20, 12
_LEVEL = 0.0005  # Of each test, for a model that is sampled or does not repeat itself.
_STEADY_DIFFERENCES = 3  # Enough for a greedy model, and as many again for each that it takes back.


def is_right(record: Record) -> bool:
    return record.credit >= 0.5


# A long reply's later words vary with a server's batches, so only its opening is compared.
_TRAITS: tuple[Callable[[Record], Hashable], ...] = (
    is_right,
    lambda record: record.reading,
    lambda record: record.reply.strip()[:16],
)


def differences(saved: Record, new: Record) -> int:
    return sum(trait(saved) != trait(new) for trait in _TRAITS)


def is_another_model(
    pairs: Sequence[tuple[Record, Record]],
    triples: Sequence[tuple[Record, Record, Record]],
    share_right: float,
    sampled: bool,
) -> bool:
    """`pairs` has saved and new records, and `triples` adds a third to some of those that differ.
    `share_right` is that of all the saved replies.
    """
    before, right = (sum(is_right(pair[n]) for pair in pairs) for n in (0, 1))
    wrong = len(pairs) - right
    as_extreme = min(_chance(right, wrong, share_right), _chance(wrong, right, 1 - share_right))
    if as_extreme <= _LEVEL and abs(right - before) >= _STEADY_DIFFERENCES:
        return True
    for trait in _TRAITS:
        values = [tuple(map(trait, triple)) for triple in triples]
        differing = [(saved, new, third) for saved, new, third in values if saved != new]
        repeated = sum(third == new for _, new, third in differing)
        returned = sum(third == saved for saved, _, third in differing)
        if _chance(repeated, returned) <= _LEVEL:
            return True
        # Right or wrong has so few values that it repeats by chance.
        unsteady = sum(third != new for _, new, third in values)
        if (
            not sampled
            and trait is not is_right
            and repeated >= _STEADY_DIFFERENCES * (1 + unsteady)
        ):
            return True
    return False


def _chance(heads: int, tails: int, share: float = 0.5) -> float:
    """That a coin which shows heads in this share of its throws shows at least so many."""
    throws = heads + tails
    return sum(
        math.comb(throws, n) * share**n * (1 - share) ** (throws - n)
        for n in range(heads, throws + 1)
    )
