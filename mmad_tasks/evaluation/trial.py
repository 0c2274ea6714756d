"""Trying the model on generated images, for a kind of task that must know more about it."""

from collections.abc import Sequence
from dataclasses import replace

from mmad_tasks.core.identity import Identity
from mmad_tasks.core.kind import Trial
from mmad_tasks.core.request import Request, Response, Size
from mmad_tasks.core.settings import Settings
from mmad_tasks.evaluation.asker import Responses
from mmad_tasks.evaluation.asking import Asking, nothing_succeeded
from mmad_tasks.evaluation.plan import Plan


class LiveTrial(Trial):
    """Its replies are shared by an evaluation's tasks, and never saved."""

    def __init__(self, asking: Asking, settings: Settings) -> None:
        self._asking, self._settings = asking, settings
        self._responses: Responses = {}
        self.can_ask = asking.asker.asks_again

    def requests(self, identity: Identity) -> list[Request]:
        protocol = replace(identity.protocol, dataset="probe", lite=False)
        whole = replace(identity, protocol=protocol, limit=None, offset=0)
        requests = Plan(protocol, self._settings).requests(whole)
        self._asking.asker.check(len(requests[0].pictures))
        return requests

    def ask(self, requests: Sequence[Request], needed: bool = False) -> list[Response]:
        self._responses |= self._asking.ask(x for x in requests if x not in self._responses)
        failed = {x: self._responses[x] for x in requests if self._responses[x].failure}
        if needed and 2 * len(failed) >= len(requests):
            raise nothing_succeeded(failed)
        return [self._responses[request] for request in requests]

    def seen_size(self, size: Size) -> Size | None:
        return self._asking.asker.seen_size(size)
