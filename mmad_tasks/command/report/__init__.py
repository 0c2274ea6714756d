"""`mmad report`: one self-contained page about one or several runs."""

from mmad_tasks.command.report.page import write_report

__all__ = ["write_report"]
