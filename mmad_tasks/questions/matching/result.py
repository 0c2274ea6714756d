"""What matching takes and gives."""

from collections.abc import Mapping
from dataclasses import dataclass

Options = Mapping[str, str]  # As shown to the model, from capital letter to text.


@dataclass(frozen=True)
class Match:
    """The letter read, or None for no answer, and the name of the rule that decided."""

    letter: str | None
    rule: str
