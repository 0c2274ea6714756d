"""One run on the page, with what every section needs to know about it."""

from collections.abc import Sequence
from dataclasses import dataclass

from mmad_tasks.boxes.probe import fitting_format, format_fits
from mmad_tasks.runs.run import Run


@dataclass
class Entry:
    number: int  # From 1. It tells runs apart where names are alike and colours are not seen.
    run: Run

    @property
    def model_name(self) -> str:
        return self.run.info.model.short_name

    @property
    def kind(self) -> str:
        return self.run.kind.name

    @property
    def generated(self) -> bool:
        return self.run.info.protocol.generated

    @property
    def scores(self) -> dict[str, float]:
        return self.run.metrics

    @property
    def headline(self) -> str:
        """The name of the first score."""
        return next(iter(self.scores))

    @property
    def interval(self) -> Sequence[float]:
        return self.run.ci95

    @property
    def fitting_format(self) -> str | None:
        """The verdict of a probe."""
        return fitting_format(format_fits(self.run.records))
