"""The page about one or several runs: `mmad report` writes it, and `mmad view` serves it."""

from mmad_tasks.command.report.offline import write_report

__all__ = ["write_report"]
