"""Asking a server in one sliding window: a request starts as soon as another has ended."""

import threading
from collections.abc import Collection
from queue import Empty, SimpleQueue
from time import monotonic

from mmad_tasks.core.request import Generation, Response
from mmad_tasks.core.responses import failure
from mmad_tasks.errors import MMADError
from mmad_tasks.evaluation.asker import Arrived, Asker, Queue
from mmad_tasks.evaluation.picture_cache import PictureCache
from mmad_tasks.evaluation.processes import holding_signals
from mmad_tasks.models.api.caching import Call, Order, Prefix
from mmad_tasks.models.api.content import Images
from mmad_tasks.models.api.server import Server
from mmad_tasks.workarounds import token_budget
from mmad_tasks.workarounds.api_back_ends import Endpoint

_STREAK = 16  # After so many failures in a row, a request that has succeeded is asked again.
_GRACE_SECONDS = 5  # How long a run that is stopping waits for the replies under way.
_STOPPED = (
    "The server no longer answers, so the run has stopped. The same command goes on from here. "
    "The server said: "
)


class ApiAsker(Asker):
    def __init__(self, endpoint: Endpoint, interleaves: bool, given: Collection[str]) -> None:
        self.interleaves, self.width, self._model = interleaves, endpoint.width, endpoint.model
        self.takes_system = interleaves  # As for the host's other simple back ends.
        self._server = Server(endpoint, given)
        self._warm: set[Prefix] | None = set() if self._server.caching.warms else None
        self._answered: Call | None = None
        self._failures = 0

    def in_effect(self, generation: Generation) -> Generation:
        return self._server.in_effect(generation)

    def ask(self, queue: Queue, pictures: PictureCache, arrived: Arrived) -> None:
        order = Order(queue, Images(pictures), self._warm, self.interleaves, self.width)
        window = _Window(self._server)
        with holding_signals() as signals, token_budget.short_history() as fold:
            try:
                while True:
                    if signals:
                        window.stop()
                    self._fill(window, order)
                    if window.is_over():
                        break
                    if ended := self._noted(window, order):
                        arrived({call.request: response for call, response in ended.items()})
                        fold()
            finally:
                window.stop()
            if window.error:
                raise window.error
            order.put_back(window.calls)  # In case a signal's handler lets the caller go on.
            order.close()

    def _fill(self, window: "_Window", order: Order) -> None:
        while len(window.calls) < self.width and not (window.stopping.is_set() or window.control):
            if self._failures >= _STREAK and self._answered:
                window.control = self._answered
            if not (call := window.control or order.next()):
                return
            window.start(call)

    def _noted(self, window: "_Window", order: Order) -> dict[Call, Response]:
        ended = window.wait()
        for call, response in ended.items():
            order.ended(call, answered=not response.failure)
            if not response.failure:
                self._answered, self._failures = call, 0
                token_budget.charge(self._model, call.request.task, response)
            self._failures += _is_the_servers_fault(response)
        if window.control and (control := ended.pop(window.control, None)):
            window.control, self._failures = None, 0
            if _is_the_servers_fault(control):
                window.stop(MMADError(_STOPPED + control.reply))
        if window.stopping.is_set():  # Which may have cut their retries short.
            order.put_back(call for call in ended if ended[call].failure)
            return {call: response for call, response in ended.items() if not response.failure}
        return ended


def _is_the_servers_fault(response: Response) -> bool:
    return response.failure == "failed" and response.reply != token_budget.OVER_BUDGET


class _Window:
    """The requests under way. Each has a daemon thread, so one that hangs cannot delay the exit."""

    def __init__(self, server: Server) -> None:
        self._server, self._deadline = server, float("inf")
        self._ended: SimpleQueue[tuple[Call, Response | BaseException]] = SimpleQueue()
        self.calls: set[Call] = set()
        self.control: Call | None = None
        self.stopping = threading.Event()
        self.error: BaseException | None = None

    def start(self, call: Call) -> None:
        self.calls.add(call)
        if token_budget.is_over_budget():
            self._ended.put((call, failure(token_budget.OVER_BUDGET)))
        else:
            threading.Thread(target=self._work, args=(call,), daemon=True).start()

    def wait(self) -> dict[Call, Response]:
        """What has ended, after a wait that is short enough to notice a signal."""
        try:
            ended = [self._ended.get(timeout=0.1)]
        except Empty:
            return {}
        ended += [self._ended.get() for _ in range(self._ended.qsize())]
        for call, result in ended:
            self.calls.remove(call)
            if isinstance(result, BaseException):
                self.stop(result)
        return {call: result for call, result in ended if isinstance(result, Response)}

    def stop(self, error: BaseException | None = None) -> None:
        self.error = self.error or error
        self._deadline = min(self._deadline, monotonic() + _GRACE_SECONDS)
        self.stopping.set()

    def is_over(self) -> bool:
        return not self.calls or (monotonic() > self._deadline and self._ended.empty())

    def _work(self, call: Call) -> None:
        try:
            self._ended.put((call, self._server.respond(call, self.stopping)))
        except BaseException as error:
            self._ended.put((call, error))
