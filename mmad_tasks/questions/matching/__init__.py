"""Read which option a reply chose. `rules.py` has the rules in their order."""

from mmad_tasks.questions.matching.rules import RULES, Match, match_option, read_option

# Part of a run's signature: raise it with any change that can move a score.
MATCHER_VERSION = 2

__all__ = ["MATCHER_VERSION", "RULES", "Match", "match_option", "read_option"]
