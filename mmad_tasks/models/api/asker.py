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
from mmad_tasks.workarounds import usage
from mmad_tasks.workarounds.api_back_ends import Endpoint

_STREAK = 16  # After so many failures in a row, a request that has succeeded is asked again.
_GRACE_SECONDS = 5  # How long a run that is stopping waits for the replies under way.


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
        with holding_signals() as signals, usage.short_history() as fold:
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
            # For a caller whose signal handler lets it go on.
            queue.extendleft([call.request] for call in (*window.calls, *order.unsent()))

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
                usage.log(self._model, call.request.task, response)
            elif response.failure == "failed" and response.reply != usage.OVER_BUDGET:
                self._failures += 1
        if window.control in ended:
            assert window.control
            response, window.control, self._failures = ended.pop(window.control), None, 0
            if response.failure == "failed" and response.reply != usage.OVER_BUDGET:
                window.stop(
                    MMADError(
                        "The server no longer answers, so the run has stopped. With --output_path, "
                        f"the same command goes on from here. The server said: {response.reply}"
                    )
                )
        stopping = window.stopping.is_set()
        order.put_back([call for call in ended if stopping and ended[call].failure])
        return {call: x for call, x in ended.items() if not (stopping and x.failure)}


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
        if usage.is_over_budget():
            self._ended.put((call, failure(usage.OVER_BUDGET)))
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
