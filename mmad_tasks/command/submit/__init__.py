"""`mmad submit`: the files that the MMAD leaderboard asks for. Nothing is sent anywhere."""

from mmad_tasks.command.submit.bundle import write_bundle

__all__ = ["write_bundle"]
