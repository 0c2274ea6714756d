"""Reading a server's answer, in the shapes that servers give it."""

import json
from typing import Any

from mmad_tasks.core.request import Response
from mmad_tasks.core.responses import storable
from mmad_tasks.models.api.trouble import Trouble

_THOUGHTS = ("thinking", "reasoning")  # Types of content parts.


def read(content: bytes | str, limit: int) -> Response:
    try:
        answer = json.loads(content)
        # Some gateways report a provider's failure with the status 200.
        error = answer.get("error") or answer["choices"][0].get("error")
        if not error:
            return _response(answer["choices"][0], answer.get("usage") or {}, limit)
    except (ValueError, LookupError, TypeError, AttributeError):
        raise Trouble(f"The server's answer is not a chat completion: {content!r}") from None
    code = error.get("code") if isinstance(error, dict) else None
    raise Trouble(f"Error code: {code} - {error}", code if isinstance(code, int) else None)


def _response(choice: dict[str, Any], usage: dict[str, Any], limit: int) -> Response:
    reason = choice.get("finish_reason")
    if reason in ("abort", "error", "insufficient_system_resource"):
        raise Trouble(f"The server broke off its reply, with the finish reason {reason}.")
    message = (choice.get("message") or {}) if reason else choice["message"]
    content = message.get("content")
    parts = content if isinstance(content, list) else [content]
    thoughts = [x for x in parts if isinstance(x, dict) and x.get("type") in _THOUGHTS]
    reply = _text([part for part in parts if part not in thoughts])
    reasoning = _text(message.get("reasoning_content") or message.get("reasoning") or thoughts)

    counts = _counts(usage)
    cut_off = reason == "length" or (counts["output_tokens"] or 0) >= limit
    if not reply.strip() and not cut_off and reason != "content_filter":
        # A server that expects reasoning takes all of a reply without any for reasoning.
        reply = reasoning or reply
    return Response(reply=storable(reply), reasoning=storable(reasoning), cut_off=cut_off, **counts)


def _text(value: Any) -> str:
    if isinstance(value, list):
        return "".join(map(_text, value))
    if isinstance(value, dict):
        return _text(value.get("text") or value.get("thinking") or value.get("content"))
    return "" if value is None else str(value)


def _counts(usage: dict[str, Any]) -> dict[str, Any]:
    read, written = (usage.get(f"{x}_tokens_details") or {} for x in ("prompt", "completion"))
    input_, output = _count(usage.get("prompt_tokens")), _count(usage.get("completion_tokens"))
    reasoning = _count(written.get("reasoning_tokens"))
    # Some providers bill reasoning as output, but show it only in the total.
    if input_ and (hidden := (_count(usage.get("total_tokens")) or 0) - input_ - (output or 0)) > 0:
        output, reasoning = (
            (output or 0) + hidden,
            reasoning or (None if output is None else hidden),
        )
    return {
        "input_tokens": input_,
        "cached_tokens": _count(read.get("cached_tokens"), usage.get("cache_read_input_tokens")),
        "cache_write_tokens": _count(
            read.get("cache_write_tokens"), usage.get("cache_creation_input_tokens")
        ),
        "output_tokens": output,
        "reasoning_tokens": reasoning,
    }


def _count(*values: Any) -> int | None:
    return max((int(x) for x in values if isinstance(x, int | float) and x >= 0), default=None)
