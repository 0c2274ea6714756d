"""What the host's OpenAI-style back ends know of their server. We ask it ourselves."""

import functools
import inspect
import os
import re
from dataclasses import dataclass
from typing import Any

from mmad_tasks.errors import MMADError, notice_once
from mmad_tasks.secrets import is_secret

_MODULES = {f"lmms_eval.models.{x}" for x in ("simple.openai", "chat.openai", "chat.async_openai")}
_HOSTS_TIMEOUTS = (10, 600)  # Its defaults. The first is never applied, and would be far too short.
# The host ignores arguments that it does not know. Ignoring these would mislead.
_A_SETTING = re.compile(
    r"temperature|top_[kp]|min_p|penalty|tokens|seed|stop|sample|think|reason|verbosity"
    r"|prompt|system|template|pixels|detail|format|extra_"
)
_AN_ADDRESS = re.compile(r"url|base|endpoint|host", re.IGNORECASE)


@dataclass(frozen=True)
class Endpoint:
    client: Any
    model: str
    width: int
    max_retries: int
    backoff: float
    timeout: float | None  # None if the user gave none.
    system: str
    fields: dict[str, Any]  # For every request's body.
    api_key: str | None  # For litellm, in place of the host's choice.


def is_api(lm: Any) -> bool:
    """Not if a user's class asks in a way of its own, or the model is given tools."""
    module = getattr(lm.generate_until, "__module__", None)
    return module in _MODULES and not getattr(lm, "mcp_client", None)


@functools.cache
def allow_automatic_batch_size() -> None:
    """These back ends have no batches, yet fail on `auto` as they are built, before any task loads.

    So this patch stays, and holds for any task.
    """
    from lmms_eval.api.model import lmms

    create = lmms.create_from_arg_string.__func__

    def without_auto(cls: type, arg_string: str, additional_config: Any = None) -> Any:
        config = dict(additional_config or {})
        has_no_batches = any(base.__module__ in _MODULES for base in cls.__mro__)
        if has_no_batches and str(config.get("batch_size")).startswith("auto"):
            del config["batch_size"]
        return create(cls, arg_string, config)

    lmms.create_from_arg_string = classmethod(without_auto)


def endpoint_of(lm: Any, arguments: dict[str, Any]) -> Endpoint:
    _check(lm, arguments)
    if lm.adaptive_concurrency:
        notice_once("adaptive_concurrency has no effect on MMAD tasks, which wait when throttled.")
    width = getattr(lm, "num_concurrent", None) or arguments.get("num_concurrent") or lm.num_cpus
    has_timeout = lm.timeout and ("timeout" in arguments or lm.timeout not in _HOSTS_TIMEOUTS)
    system = lm._resolve_system_prompt(str(arguments.get("system_prompt", "")))
    thinking = getattr(lm, "enable_thinking_kwarg", None)
    template = {"enable_thinking": str(thinking).lower() in ("true", "1")}
    # The host would send OPENAI_API_KEY to whichever provider litellm calls.
    own_key = os.environ.get(f"{str(lm.model_version).partition('/')[0].upper()}_API_KEY")
    return Endpoint(
        client=lm.client,
        model=str(lm.model_version),
        width=max(1, int(width)),
        max_retries=int(lm.max_retries),
        backoff=lm.retry_backoff_s,
        timeout=float(lm.timeout) if has_timeout else None,
        system=getattr(lm, "system_prompt", None) or system,
        fields={} if thinking is None else {"chat_template_kwargs": template},
        api_key=None if "api_key" in arguments else own_key,
    )


def _check(lm: Any, arguments: dict[str, Any]) -> None:
    known = {"system_prompt", "num_concurrent"}
    for cls in type(lm).__mro__:
        known |= inspect.signature(cls).parameters.keys()
    for name, value in arguments.items():
        if lost := [x for x in re.findall(r",\s*(\w+)=", str(value)) if x in known]:
            raise MMADError(
                f"In --model_args, a quote or bracket in the value of {name} has swallowed "
                f"{', '.join(lost)}, so nothing was sent. Remove it, or put a backslash before a "
                "quote. system_prompt may also name a file."
            )
        if name in known or is_secret(name):
            continue
        if _A_SETTING.search(name):
            raise MMADError(
                f"This back end would ignore {name} in --model_args. Remove it, or move it to "
                "--gen_kwargs, whose settings are all sent to the server."
            )
        if _AN_ADDRESS.search(name):
            raise MMADError(
                f"This back end would ignore {name} in --model_args. The server's address is "
                "base_url."
            )
