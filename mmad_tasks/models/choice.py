"""Which way of asking suits the back end that the host has built."""

from typing import Any

from mmad_tasks.evaluation.asker import Asker
from mmad_tasks.models.host_back_end import HostBackEnd
from mmad_tasks.workarounds.back_ends import backend_name


def asker_for(lm: Any) -> Asker:
    if isinstance(own := getattr(lm, "asker", None), Asker):  # As a function's back end has.
        return own
    if backend_name(lm) == "mmad_tasks.models.local.model":
        from mmad_tasks.models.local.asker import LocalAsker  # Its imports take seconds.

        return LocalAsker(lm)
    return HostBackEnd(lm)
