"""A task's protocol: the `protocol` block of its YAML file."""

from dataclasses import dataclass, fields
from typing import Any, ClassVar, Literal

from mmad_tasks.core.digest import digest

ExpertStyle = Literal["boxes", "contour", "highlight"]
_SIDES = range(8, 8193)


@dataclass(frozen=True)
class Protocol:
    """The defaults are the leaderboard's main track. Each kind of task checks its own keys."""

    __pydantic_config__: ClassVar = {"extra": "forbid"}  # A misspelt key must not pass unseen.

    asks: Literal["questions", "boxes"] = "questions"
    dataset: Literal["mmad", "demo", "probe"] = "mmad"
    shots: int = 1
    references: Literal["random", "similar"] = "random"
    lite: bool = False
    system: str | None = None
    prompt: str | None = None  # A template of the user turn, in place of the official wording.
    # The rest is for questions only.
    size: int | tuple[int, int] | None = None  # The long side, or the width and the height.
    subtask: str | tuple[str, ...] | None = None
    history: bool = False
    knowledge: bool = False
    cot: bool = False
    expert: ExpertStyle | None = None
    blind: bool = False
    circular: bool = False

    def __post_init__(self) -> None:
        if self.shots < 0:
            raise ValueError("shots must be 0 or more")
        sides = [self.size] if isinstance(self.size, int) else self.size or []
        if not all(side in _SIDES for side in sides):
            raise ValueError(f"size must be from {_SIDES[0]} to {_SIDES[-1]} pixels")
        # Protocols that mean the same are equal.
        object.__setattr__(self, "system", self.system or None)
        if isinstance(self.subtask, tuple):
            names = tuple(sorted(set(self.subtask)))
            object.__setattr__(self, "subtask", names[0] if len(names) == 1 else names)

    @property
    def subtasks(self) -> tuple[str, ...] | None:
        return (self.subtask,) if isinstance(self.subtask, str) else self.subtask

    @property
    def generated(self) -> bool:
        """Whether its images are drawn by us, so that its score is no MMAD score."""
        return self.dataset != "mmad"

    def departures(self) -> dict[str, Any]:
        """The fields that differ from the main track."""
        return {
            field.name: getattr(self, field.name)
            for field in fields(self)
            if getattr(self, field.name) != field.default
        }

    def signed(self) -> dict[str, Any]:
        """The departures, each short enough for a signature."""
        signed = self.departures()
        for name, value in signed.items():
            if name in ("system", "prompt"):
                signed[name] = digest(value)[:8]
            elif isinstance(value, tuple):
                signed[name] = ("x" if name == "size" else ",").join(map(str, value))
        return signed
