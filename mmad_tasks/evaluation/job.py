"""One task of an evaluation. With `history`, its later requests wait for earlier replies."""

from collections.abc import Iterable, Iterator
from functools import cached_property

from more_itertools import map_reduce

from mmad_tasks.core.kind import Record
from mmad_tasks.core.request import Item, Request, Response
from mmad_tasks.core.responses import without_blocks
from mmad_tasks.evaluation.asker import Responses
from mmad_tasks.evaluation.plan import Plan
from mmad_tasks.runs.run import RunInfo


class Job:
    def __init__(self, plan: Plan, info: RunInfo) -> None:
        self.plan, self.info = plan, info
        self.requests = plan.requests(info)  # One for each item, without any history.

    def askable(self, responses: Responses, images: Iterable[str] | None = None) -> list[Request]:
        """The requests that these responses allow, about all images or those just answered."""
        if not self.info.protocol.history:
            return self.requests if images is None else []
        images = self._by_image if images is None else images
        return [request for image in images for request in self._chain(image, responses)]

    def exchanges(self, responses: Responses) -> Iterator[tuple[Request, Response]]:
        """Each item's request and response. After a failure, an image's later ones fail with it."""
        if not self.info.protocol.history:
            yield from ((request, responses[request]) for request in self.requests)
            return
        for image, requests in self._by_image.items():
            chain = list(self._chain(image, responses))
            yield from ((request, responses[request]) for request in chain)
            failure = Response(reply=responses[chain[-1]].reply, failure="failed")
            yield from ((request, failure) for request in requests[len(chain) :])

    def record(self, request: Request, response: Response) -> Record:
        return self.plan.kind.score(request.item, self._without_blocks(response), self.info)

    def _without_blocks(self, response: Response) -> Response:
        return without_blocks(response, self.info.reasoning_tags)

    @cached_property
    def _by_image(self) -> dict[str, list[Request]]:
        return map_reduce(self.requests, lambda request: request.item.image)

    def _chain(self, image: str, responses: Responses) -> Iterator[Request]:
        """An image's requests, through the first that is still to be answered."""
        earlier: list[tuple[Item, str]] = []
        for bare in self._by_image.get(image, ()):
            request = self.plan.request(bare.item, self.info, earlier) if earlier else bare
            yield request
            response = responses.get(request)
            if not response or response.failure == "failed":
                return
            if not response.failure:  # A rejected question will never have a reply to show.
                earlier.append((bare.item, self._without_blocks(response).reply))
