"""Getting one request's response from a server, and learning how that server wants to be asked."""

import threading
from collections.abc import Collection
from dataclasses import replace
from time import monotonic
from typing import Any

from mmad_tasks.core.digest import digest
from mmad_tasks.core.request import API_LIMITS, Generation, Response
from mmad_tasks.core.responses import failure
from mmad_tasks.errors import notice_once
from mmad_tasks.models.api import answers
from mmad_tasks.models.api.caching import Call, caching_of
from mmad_tasks.models.api.client import client_for
from mmad_tasks.models.api.content import messages
from mmad_tasks.models.api.parameters import (
    CACHE_MARKS,
    LIMIT,
    Dialect,
    limit_in,
    parameters,
)
from mmad_tasks.models.api.reasoning import Reasoning
from mmad_tasks.models.api.trouble import Retrying, Trouble
from mmad_tasks.workarounds.api_back_ends import Endpoint

_LEAST_TIMEOUT, _TOKENS_A_SECOND = 600, 10
_LEAST_LIMIT = 256  # Less room than this is a matter of one long prompt, not of the run.
_NOTICES = {
    "temperature": "accepts no temperature, so its replies are sampled",
    "max_tokens": "accepts no max_tokens, so the limit is sent as max_completion_tokens",
    CACHE_MARKS: "accepts no cache marks here, so they are left out",
}


class Server:
    """Safe from several threads."""

    def __init__(self, endpoint: Endpoint, given: Collection[str]) -> None:
        self._endpoint, self._given = endpoint, given
        self._client = client_for(endpoint)
        self._retrying = Retrying(endpoint.max_retries, endpoint.backoff)
        self._reasoning, self._dialect, self._lock = Reasoning(), Dialect(), threading.Lock()
        self.caching = caching_of(endpoint.model)

    def in_effect(self, generation: Generation) -> Generation:
        return self._dialect.in_effect(generation, parameters(generation, self._given))

    def respond(self, call: Call, stopping: threading.Event) -> Response:
        def ask(limit: int) -> Response:
            return self._retrying.call(lambda: self._adapting(call, limit), stopping)

        try:
            if call.request.generation.keys() & set(
                API_LIMITS
            ):  # The user's, in the API's own words.
                return ask(call.request.limit)
            return self._reasoning.finished(call.request, ask)
        except Trouble as trouble:
            return failure(f"{trouble.advice}{trouble}")

    def _adapting(self, call: Call, limit: int) -> Response:
        """A change holds for the run only once it has cured a refusal."""
        wanted = self._endpoint.fields | parameters(call.request.generation, self._given)
        images, dialect = len(call.images), self._dialect
        while True:
            sent = dialect.spoken(wanted, limit, images)
            marked = bool(self.caching.mark) and CACHE_MARKS not in dialect.refused
            try:
                response = self._send(call, sent, marked)
            except Trouble as trouble:
                if trouble.status not in (400, 422):
                    raise
                if "output limit was reached" in trouble.message:  # OpenAI, at times.
                    return Response(cut_off=True, sampled="temperature" not in sent)
                ours = self._ours(sent, marked, is_short=limit == call.request.limit)
                dialect = dialect.after(trouble, sent, ours, images)
            else:
                self._learn(dialect, sent)
                return response

    def _ours(self, sent: dict[str, Any], marked: bool, is_short: bool) -> set[str]:
        """What we chose, and so may change."""
        limit = "max_new_tokens" if is_short else "reasoning_limit"
        ours = {"temperature", "max_tokens"}.intersection(sent).difference(self._given)
        ours |= {CACHE_MARKS} if marked else set()
        return ours if {limit, *API_LIMITS}.intersection(self._given) else ours | {LIMIT}

    def _learn(self, dialect: Dialect, sent: dict[str, Any]) -> None:
        roomy = {n: most for n, most in dialect.most_tokens.items() if most >= _LEAST_LIMIT}
        with self._lock:
            self._dialect |= replace(dialect, most_tokens=roomy)
            for name in dialect.refused:
                notice_once(f"{self._endpoint.model} {_NOTICES[name]}.")
            if dialect.most_tokens:
                most = min(self._dialect.most_tokens.values(), default=limit_in(sent))
                notice_once(
                    f"The model's length leaves no room for the limit, which is now {most}."
                )

    def _send(self, call: Call, sent: dict[str, Any], marked: bool) -> Response:
        system = "\n\n".join(filter(None, [self._endpoint.system, call.request.system]))
        places = [len(prompt) - 1 for _, prompt in call.shared] if marked else []
        body = {
            "model": self._endpoint.model,
            "messages": messages(system, call.prompt, call.images, places, self.caching.mark),
        }
        if marked and self.caching.fields:
            body |= self.caching.fields
            if call.shared:  # Requests with one key go to one machine.
                body["prompt_cache_key"] = digest(call.shared[0])
        limit, start = limit_in(sent), monotonic()
        timeout = self._endpoint.timeout or max(_LEAST_TIMEOUT, limit / _TOKENS_A_SECOND)
        content, size = self._client.complete(body | sent, timeout)
        return replace(
            answers.read(content, limit),
            sampled="temperature" not in sent,
            sent_bytes=size,
            seconds=round(monotonic() - start, 3),
        )
