"""A task's protocol: the `protocol` block of its YAML file."""

from dataclasses import dataclass, fields
from typing import ClassVar, Literal

ExpertStyle = Literal["boxes", "contour", "highlight"]


@dataclass(frozen=True)
class Protocol:
    """The defaults are the leaderboard's main track. Each kind of task checks its own keys."""

    __pydantic_config__: ClassVar = {"extra": "forbid"}  # A misspelt key must not pass unseen.

    asks: Literal["questions", "boxes"] = "questions"
    dataset: Literal["mmad", "demo", "probe"] = "mmad"
    shots: int = 1
    references: Literal["random", "similar"] = "random"
    lite: bool = False
    # The rest is for questions only.
    subtask: str | None = None
    knowledge: bool = False
    cot: bool = False
    expert: ExpertStyle | None = None
    blind: bool = False
    circular: bool = False

    def __post_init__(self) -> None:
        if self.shots < 0:
            raise ValueError("shots must be 0 or more")

    @property
    def generated(self) -> bool:
        """Whether its images are drawn by us, so that its score is no MMAD score."""
        return self.dataset != "mmad"

    def departures(self) -> dict[str, object]:
        """The fields that differ from the main track."""
        return {
            field.name: getattr(self, field.name)
            for field in fields(self)
            if getattr(self, field.name) != field.default
        }
