"""Which way of asking suits the back end that the host has built."""

from collections.abc import Collection
from typing import Any

from mmad_tasks.evaluation.asker import Asker
from mmad_tasks.models.host_back_end import HostBackEnd
from mmad_tasks.workarounds import api_back_ends
from mmad_tasks.workarounds.back_ends import is_mmad_hf


def asker_for(lm: Any, arguments: dict[str, Any], given: Collection[str]) -> Asker:
    """`arguments` are the model's, and `given` names the generation settings that the user set."""
    if isinstance(own := getattr(lm, "asker", None), Asker):  # As a function's back end has.
        return own
    if api_back_ends.is_api(lm):
        from mmad_tasks.models.api.asker import ApiAsker

        return ApiAsker(api_back_ends.endpoint_of(lm, arguments), not lm.is_simple, given)
    if is_mmad_hf(lm):
        from mmad_tasks.models.local.asker import LocalAsker  # Its imports take seconds.

        return LocalAsker(lm)
    return HostBackEnd(lm)
