"""Read which option a reply chose. `rules.py` has the rules in their order."""

from mmad_tasks.questions.matching.result import Match
from mmad_tasks.questions.matching.rules import match_option, read_option

# Part of a run's signature: raise it with any change that can move a score.
MATCHER_VERSION = 1

__all__ = ["MATCHER_VERSION", "Match", "match_option", "read_option"]
