"""From what a back end returned to a response that is safe to store."""

import re
from collections.abc import Iterable
from dataclasses import replace

from mmad_tasks import secrets
from mmad_tasks.core.request import Response

_REJECTION = re.compile(r"Error code: (?:400|413|422)\b|\[SAFETY_BLOCKED")
# Some servers answer 400 when the account is at fault, which says nothing about the request.
_ACCOUNT = re.compile(
    r"quota|credits?\b(?! (?:were|was))|billing"
    r"|(?<!white )balance|api.key|(?:rate|usage|spend\w*).limit",
    re.IGNORECASE,
)


def storable(text: str) -> str:
    """Without a key, or a lone surrogate, which would stop the host from saving its logs."""
    return secrets.without_known_keys(text).encode(errors="replace").decode()


def without_blocks(response: Response, tags: Iterable[tuple[str, str]]) -> Response:
    """With what stands between these tags set aside as reasoning, as lmms-eval strips it."""
    text = response.reply
    for start, end in () if response.failure else tags:
        *closed, rest = text.split(end)
        # Where nothing opens a block, the chat template has.
        text = (
            "".join(part.partition(start)[0] for part in closed if start in part) + rest
        ).strip()
    if text == response.reply:
        return response
    return replace(response, reply=text, reasoning=response.reasoning + response.reply)


def failure(message: str) -> Response:
    rejected = _REJECTION.search(message) and not _ACCOUNT.search(message)
    reply = storable(secrets.redact_error(message))
    return Response(reply=reply, failure="rejected" if rejected else "failed")
