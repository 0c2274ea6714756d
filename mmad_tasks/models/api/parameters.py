"""From generation settings to a request's parameters, and what a server's refusals teach."""

import json
import re
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Any

from mmad_tasks.core.request import API_LIMITS, NO_TEMPERATURE, Generation
from mmad_tasks.errors import MMADError
from mmad_tasks.models.api.trouble import Trouble

CACHE_MARKS, LIMIT = "cache marks", "the token limit"
_NOT_PARAMETERS = ("max_new_tokens", "reasoning_limit", "do_sample", "until", "extra_body")
_ABOUT_CACHE = re.compile(r"prompt_cache|cache_control")
_TOO_LONG = re.compile(
    r"context (?:length|window|size|limit)|max_model_len|maximum (?:model )?length"
    r"|max_?(?:new|completion|output)?_?tokens.*"
    r"(?:too large|range|between|at most|less than|exceed|[<>]=? ?\d)",
    re.IGNORECASE | re.DOTALL,
)
_MOST = re.compile(
    r"(?:length (?:is|of)|at most|equal to|[<>]=?|\[1,|max_model_len\S*="
    r"|between \d+ and|\(inclusive\) to)\W{0,3}(\d+)"
)
_PROMPT = re.compile(r"(\d+) (?:tokens )?(?:in the messages|input tokens|from the input)")
_STEP = 64  # A lowered limit is a multiple of this, which leaves room for longer prompts.


def parameters(generation: Generation, given: Collection[str]) -> dict[str, Any]:
    """All but the token limit. `given` names the settings that are not our defaults."""
    settings = {name: _value(name, value) for name, value in generation.items()}
    sent = {name: value for name, value in settings.items() if name not in _NOT_PARAMETERS}
    if not isinstance(extra := settings.get("extra_body", {}), dict):
        raise MMADError("In --gen_kwargs, extra_body must be a JSON object.")
    sent |= extra
    if settings.get("until"):
        sent.setdefault("stop", settings["until"])
    if settings.get("do_sample") and not settings.get("temperature") and "temperature" not in given:
        sent.pop("temperature", None)
    if sent.get("num_beams") == 1:  # As on every server, though few know the name.
        del sent["num_beams"]
    if sent.get("n", 1) != 1 or sent.get("stream") or sent.keys() & {"model", "messages"}:
        raise MMADError("Remove n, stream, model and messages from --gen_kwargs.")
    return {name: value for name, value in sent.items() if value is not None}


def _value(name: str, value: Any) -> Any:
    """The host leaves JSON and None as text, and reads -1 as -1.0."""
    if isinstance(value, float) and value.is_integer():
        return int(value)
    if isinstance(value, str) and value.strip("'").startswith(("{", "[")):
        try:
            return json.loads(value.strip("'"))
        except ValueError:
            raise MMADError(f"In --gen_kwargs, {name} is not valid JSON: {value}") from None
    return None if value in ("None", "null") else value


@dataclass(frozen=True)
class Dialect:
    """How this server's requests depart from the usual ones."""

    refused: frozenset[str] = frozenset()
    most_tokens: dict[int, int] = field(default_factory=dict)  # By a request's count of images.

    def __or__(self, other: "Dialect") -> "Dialect":
        lower = {n: min(x, self.most_tokens.get(n, x)) for n, x in other.most_tokens.items()}
        return Dialect(self.refused | other.refused, self.most_tokens | lower)

    def spoken(self, wanted: dict[str, Any], limit: int, images: int) -> dict[str, Any]:
        sent = {name: value for name, value in wanted.items() if name not in self.refused}
        if not wanted.keys() & set(API_LIMITS):
            name = API_LIMITS["max_tokens" in self.refused]
            sent[name] = min(limit, self.most_tokens.get(images, limit))
        return sent

    def in_effect(self, generation: Generation, wanted: dict[str, Any]) -> Generation:
        effect = dict(generation)
        if "temperature" in self.refused or "temperature" not in wanted:
            effect |= NO_TEMPERATURE
        else:
            effect["do_sample"] = bool(wanted["temperature"])
        if wanted.keys() & set(API_LIMITS):
            effect.pop("reasoning_limit", None)
            return effect | {"max_new_tokens": limit_in(wanted)}
        for name in effect.keys() & {"max_new_tokens", "reasoning_limit"}:
            effect[name] = min([effect[name], *self.most_tokens.values()])
        return effect

    def after(
        self, trouble: Trouble, sent: dict[str, Any], ours: set[str], images: int
    ) -> "Dialect":
        """The dialect to try next, if the refusal is about something of `ours`. Else it raises."""
        about = f"{trouble.parameter} {trouble.message}"
        if CACHE_MARKS in ours and _ABOUT_CACHE.search(about):
            return self | Dialect(frozenset([CACHE_MARKS]))
        if _TOO_LONG.search(about):
            if (lower := _lowered(limit_in(sent), about)) <= 0:
                raise trouble  # The prompt alone is too long.
            if LIMIT in ours:
                return self | Dialect(most_tokens={images: lower})
            named = [LIMIT]
        elif trouble.parameter in sent:
            named = [trouble.parameter]
        else:
            named = [x for x in sent if re.search(rf"\b{re.escape(x)}\b", about, re.IGNORECASE)]
        if optional := [name for name in named if name in ours]:
            return self | Dialect(frozenset(optional[:1]))
        if theirs := [name for name in named if name != "max_completion_tokens"]:
            advice = f"The server refuses {theirs[0]} as you set it: change or remove it."
            raise replace(trouble, message=f"{advice} {trouble.message}")
        raise trouble


def limit_in(sent: dict[str, Any]) -> int:
    return next(sent[name] for name in API_LIMITS if name in sent)


def _lowered(limit: int, message: str) -> int:
    """To the room that the message states, and by a quarter at least, since it may state none."""
    most, prompt = _MOST.search(message), _PROMPT.search(message)
    room = int(most[1]) - (int(prompt[1]) if prompt else 0) if most else limit
    exact = room < limit - 1 and "at least" not in message
    lower = room if exact else min(room, limit * 3 // 4)
    return lower // _STEP * _STEP or (lower if exact else 0)
