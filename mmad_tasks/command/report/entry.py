"""One run on the page, with what every section needs to know about it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import PureWindowsPath

from mmad_tasks.boxes.metrics import fitting_format, format_fits
from mmad_tasks.core.intervals import ci95
from mmad_tasks.core.run import Run
from mmad_tasks.runs.summary import run_metrics


@dataclass
class Entry:
    number: int  # From 1. It tells runs apart where names are alike and colours are not seen.
    run: Run

    @property
    def model_name(self) -> str:
        """Of a local checkpoint only the last folder, since the page gets shared."""
        model = self.run.info.model
        path = PureWindowsPath(model.name)  # Knows both separators.
        has_local_files = (model.revision or "").startswith("files-")
        is_path = path.root or model.name.startswith(("~", ".")) or has_local_files
        return path.name if is_path else model.name

    @property
    def kind(self) -> str:
        protocol = self.run.info.protocol
        return "probe" if protocol.dataset == "probe" else protocol.asks

    @property
    def generated(self) -> bool:
        return self.run.info.protocol.dataset != "mmad"

    @cached_property
    def scores(self) -> dict[str, float]:
        return run_metrics(self.run)

    @property
    def headline(self) -> str:
        """The name of the first score."""
        return next(iter(self.scores))

    @cached_property
    def interval(self) -> Sequence[float]:
        return ci95(self.run)

    @property
    def fitting_format(self) -> str | None:
        """The verdict of a probe."""
        return fitting_format(format_fits(self.run.records))
