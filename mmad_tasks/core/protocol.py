"""A task's protocol: the `protocol` block of its YAML file."""

from dataclasses import dataclass, fields
from typing import ClassVar, Literal

from mmad_tasks.questions.question import SUBTASKS

ExpertStyle = Literal["boxes", "contour", "highlight"]


@dataclass(frozen=True)
class Protocol:
    """The defaults are the leaderboard's main track."""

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
        if self.subtask not in (None, *SUBTASKS):
            raise ValueError(f"subtask must be one of {', '.join(SUBTASKS)}")
        if self.blind and (self.shots or self.expert):
            raise ValueError("blind shows no images, so it needs shots: 0 and no expert")
        for_questions = (self.subtask, self.knowledge, self.cot, self.expert, self.circular)
        if self.asks == "boxes" and (any(for_questions) or self.blind or self.shots > 1):
            raise ValueError("boxes take only dataset, references, lite and shots (0 or 1)")
        if self.dataset == "probe" and self.asks != "boxes":
            raise ValueError("the probe asks for boxes")

    def departures(self) -> dict[str, object]:
        """The fields that differ from the main track."""
        return {
            field.name: getattr(self, field.name)
            for field in fields(self)
            if getattr(self, field.name) != field.default
        }
