"""What a run used and cost, and what the whole task would after a partial run."""

import math
from collections.abc import Collection, Iterator, Sequence
from datetime import datetime
from typing import Any

from mmad_tasks.core.identity import Model
from mmad_tasks.core.request import USAGE, Response

Usage = dict[str, Any]


def usage_of(answers: Sequence[Response], model: Model, date: str) -> Usage:
    """A total is None if no response states it."""
    usage: Usage = {"requests": len(answers)}
    for name in USAGE:
        stated = [value for answer in answers if (value := getattr(answer, name)) is not None]
        usage[name] = round(sum(stated), 3) if stated else None
    is_local = model.revision and not model.server and "litellm" not in model.backend
    priced = _price(usage, model, date) if usage["input_tokens"] and not is_local else None
    return usage | dict(zip(("cost_usd", "priced_as"), priced or (None, None), strict=True))


def projected(usage: Usage, requests: int, pace: float | None) -> Usage:
    scale = requests / usage["requests"]
    return {
        "requests": requests,
        "seconds": pace and math.ceil(pace * requests),
        "sent_bytes": usage["sent_bytes"] and round(usage["sent_bytes"] * scale),
        "cost_usd": usage["cost_usd"] and usage["cost_usd"] * scale,
    }


def pace_of(new: Collection[Response], seconds: float, width: int) -> float | None:
    """Seconds a request in a long run, from `new` responses that took `seconds` together.

    A trial does not fill a server's window, and spends a larger share on starting and ending.
    """
    own = [response.seconds or 0 for response in new if not response.failure]
    return max(sum(own) / width, seconds - 2 * max(own)) / len(own) if own else None


def lines(usage: Usage) -> Iterator[str]:
    used = [
        _tokens(usage, "input", cached_tokens="from the cache", cache_write_tokens="written to it"),
        _tokens(usage, "output", reasoning_tokens="of reasoning"),
        usage["sent_bytes"] and f"{_size(usage['sent_bytes'])} of upload",
    ]
    if any(used):
        yield f"Used: {', '.join(filter(None, used))}."
    if usage["priced_as"]:
        yield f"Cost: {_dollars(usage['cost_usd'])} at the list prices of {usage['priced_as']}."
    if whole := usage["projected"]:
        needs = [
            whole["seconds"] and _duration(whole["seconds"]),
            whole["sent_bytes"] and f"{_size(whole['sent_bytes'])} of upload",
            whole["cost_usd"] and _dollars(whole["cost_usd"]),
        ]
        if any(needs):
            yield (
                f"Projected for the whole task of {whole['requests']:,} requests: about "
                f"{', '.join(filter(None, needs))}."
            )


def _price(usage: Usage, model: Model, date: str) -> tuple[float, str] | None:
    import genai_prices  # It takes a quarter of a second. It uses no network unless told to.

    # Of the mean request, since a price can rise with a request's length.
    names = {"cache_read_tokens": "cached_tokens"} | {
        name: name for name in ("input_tokens", "cache_write_tokens", "output_tokens")
    }
    mean = {theirs: (usage[ours] or 0) / usage["requests"] for theirs, ours in names.items()}
    attempts: list[tuple[str, dict[str, Any]]] = [
        (model.name, {"provider_api_url": model.server}),
        (model.name, {"provider_id": "litellm"}),  # Which reads names such as anthropic/NAME.
        (model.name.rpartition("/")[2], {}),
    ]
    for name, provider in attempts:
        try:
            when = datetime.fromisoformat(date) if date else None
            price = genai_prices.calc_price(
                genai_prices.Usage(**mean), name, genai_request_timestamp=when, **provider
            )
        except (LookupError, ValueError):  # An unknown model, or counts that do not add up.
            continue
        return float(price.total_price) * usage["requests"], f"{price.provider.id}/{price.model.id}"
    return None


def _tokens(usage: Usage, side: str, **parts: str) -> str:
    if (total := usage[f"{side}_tokens"]) is None:
        return ""
    shares = ", ".join(f"{usage[name]:,} {text}" for name, text in parts.items() if usage[name])
    return f"{total:,} {side} tokens" + (f" ({shares})" if shares else "")


def _duration(seconds: int) -> str:
    if seconds < 120:
        return "a second" if seconds == 1 else f"{seconds} seconds"
    return f"{seconds / 60:.0f} minutes" if seconds < 7200 else f"{seconds / 3600:,.1f} hours"


def _size(size: int) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 999e6 else f"{size / 1e6:.3g} MB"


def _dollars(cost: float) -> str:
    return f"${cost:,.{2 if cost >= 0.1 else 4}f}"
