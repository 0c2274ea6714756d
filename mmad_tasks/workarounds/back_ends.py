"""The faults of the host's back ends, and how a call gets around them for our requests."""

import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, replace
from typing import Any
from unittest.mock import patch

from lmms_eval.api import instance
from lmms_eval.models.model_utils import gen_metrics
from loguru import logger
from tqdm import tqdm

from mmad_tasks.core.reply_text import is_failure
from mmad_tasks.core.request import Generation, Request, Response
from mmad_tasks.core.responses import failure, storable
from mmad_tasks.errors import MMADError
from mmad_tasks.workarounds import token_budget

NO_TEXT = "[LMMS_EVAL_REQUEST_FAILED] The back end returned no text."

# Back ends are named by their module under lmms_eval.models. A subclass may not share the fault.
# These keep only a request's first image, without an error.
DROP_IMAGES = {
    *(
        f"simple.{name}"
        for name in (
            *("auroracap", "bagel_unig2u", "baichuan_omni", "cambrian", "egogpt", "fuyu"),
            *("internvl", "llava_sglang", "minicpm_o", "mmada", "ola", "omnivinci", "plm"),
            *("qwen2_5_omni", "qwen3_omni", "qwen_vl", "uni_moe_2_omni", "videollama3", "vora"),
            # These raise instead, but with no word of what to do.
            *("cogvlm2", "minicpm_v", "minimonkey"),
        )
    ),
    "chat.bagel_lmms_engine",
    "chat.lfm2_5_vl",
}
# These show the model none of our images.
_IGNORE_IMAGES = {"simple.batch_gpt4", "simple.vila"}
# With this argument, simple back ends keep only the images that the text names by a tag.
_TAGGED_IMAGES_ARGUMENTS = ("interleave_visuals", "interleave")
# These chat back ends drop a system turn, run it into the user's, or put their own before it,
# after which a chat template drops it or raises.
_NO_SYSTEM_TURN = {
    f"chat.{name}"
    for name in (
        *("aero_realtime_vllm", "bagel_lmms_engine", "baichuan_omni", "fastvideo", "llava_hf"),
        *("llava_onevision2", "longvila", "minicpm_o", "omnivinci", "qwen2_5_omni", "qwen3_5"),
        *("qwen3_omni", "qwen3_vl", "thyme"),
    )
}
# These overwrite it if they were given a system_prompt.
_OWN_SYSTEM_TURN = {"chat.async_openai", "chat.huggingface"}
# These start and stop a server, or an event loop, in every call.
_ONE_CALL = {"simple.llava_sglang", "simple.srt_api", "chat.async_openai"}
# These count a batch's padding as output tokens.
_COUNT_PADDING = {"chat.huggingface", "chat.qwen2_5_vl", "chat.qwen3_vl", "chat.qwen3_5"}
_GEMINI_OUT_OF_TOKENS = re.compile(r"\[SAFETY_BLOCKED:finish_reason=(2\b|\S*MAX_TOKENS)")


def backend_name(lm: Any) -> str:
    return type(lm).__module__.removeprefix("lmms_eval.models.")


def is_mmad_hf(lm: Any) -> bool:
    """By name, since importing it takes seconds."""
    return backend_name(lm) == "mmad_tasks.models.local.model"


def check_images(lm: Any, images_a_request: int) -> None:
    name = backend_name(lm)
    if images_a_request and name in _IGNORE_IMAGES:
        raise MMADError(
            f"The back end {name} does not pass still images to its model, so not even mmad_0shot "
            "can run. Use another back end."
        )
    for argument in _TAGGED_IMAGES_ARGUMENTS:
        if images_a_request and lm.is_simple and getattr(lm, argument, False) is True:
            raise MMADError(f"{argument}=True would drop the images. Remove it from --model_args.")
    if images_a_request > 1 and name in DROP_IMAGES:
        raise MMADError(
            f"The back end {name} takes one image a request and would drop the other. Run "
            "mmad_0shot or mmad_bbox_0shot, or use a back end that takes several, such as mmad_hf."
        )


def takes_system(lm: Any) -> bool:
    name = backend_name(lm)
    return not (
        lm.is_simple or name in _NO_SYSTEM_TURN or (name in _OWN_SYSTEM_TURN and lm.system_prompt)
    )


def width(lm: Any) -> int:
    """How many requests the back end works on at once."""
    if getattr(lm, "adaptive_concurrency", False):
        return lm.adaptive_config.max_concurrency
    # In this order, since an API back end takes a batch size but does not use it.
    names = ("num_concurrent", "num_cpus", "batch_size", "batch_size_per_gpu")
    return next((size for name in names if isinstance(size := getattr(lm, name, None), int)), 1)


def allows_many_calls(lm: Any) -> bool:
    # With MCP tools, a call ends by deleting the folder that the next one needs.
    return not (_lineage(lm) & _ONE_CALL or getattr(lm, "mcp_client", None))


def needs_equal_calls(lm: Any) -> bool:
    """Whether the ranks of one model compute together, and so must get as many requests."""
    sharding = str(getattr(getattr(lm, "accelerator", None), "distributed_type", ""))
    return _is_vllm(lm) or "FSDP" in sharding or "DEEPSPEED" in sharding


def generation_in_effect(lm: Any, asked: Generation) -> Generation:
    effect = dict(asked)
    if not allows_many_calls(lm):
        effect.pop("reasoning_limit", None)
    if _is_vllm(lm):
        effect["max_new_tokens"] = max(asked["max_new_tokens"], lm.max_new_tokens)
    return effect


@contextmanager
def adjusted(lm: Any) -> Iterator[None]:
    """Changes to the host that last only while our requests are asked."""
    with ExitStack() as stack:
        # A finished progress bar and a line of statistics for every call would flood the log.
        if getattr(module := sys.modules.get(type(lm).__module__), "tqdm", None):
            stack.enter_context(patch.object(module, "tqdm", _passing_bar))
        logger.disable(gen_metrics.__name__)
        stack.callback(logger.enable, gen_metrics.__name__)
        yield


def ask(lm: Any, instances: list[Any], requests: list[Request]) -> list[Response]:
    """One call of the back end. `instances` are the requests in the host's form."""
    if token_budget.is_over_budget():
        return [failure(token_budget.OVER_BUDGET)] * len(requests)
    name = backend_name(lm)
    settings = [generation_in_effect(lm, request.generation) for request in requests]
    # Back ends look a request's document up, only to hand it to the request's own functions.
    documents: Any = {x.task_name: {"test": defaultdict(dict)} for x in instances}
    with patch.object(lm, "task_dict", documents):
        if name == "simple.claude":
            outputs = [_ask_claude(lm, each) for each in instances]
        else:
            outputs = lm.generate_until(instances)
    if len(outputs) != len(requests):
        raise MMADError(
            f"The back end {name} gave {len(outputs)} replies to {len(requests)} requests."
        )
    return [_response(lm, x, y["max_new_tokens"]) for x, y in zip(outputs, settings, strict=True)]


def _ask_claude(lm: Any, request: Any) -> Any:
    # After a failure it repeats the previous reply and shifts the rest; alone, it raises.
    try:
        return lm.generate_until([request])[0]
    except UnboundLocalError:
        return None


def _response(lm: Any, output: Any, limit: int) -> Response:
    raw, counts = (None, None) if output is None else instance.unwrap_generation_output(output)
    text = storable(str(raw or ""))
    response = Response(reply=text, **asdict(counts) if counts else {})
    if _GEMINI_OUT_OF_TOKENS.match(text):
        return replace(response, reply="", cut_off=True)
    if is_failure(text):
        return failure(text)
    # This comes first, since a server gives no text for reasoning that did not finish.
    if _tokens_used(lm, text, counts) >= limit:
        return replace(response, cut_off=True)
    # The host's own back ends also return "", with no token counts, for an exception.
    is_the_hosts = type(lm).__module__.startswith("lmms_eval.")
    if raw is None or (not text and counts is None and is_the_hosts):
        return failure(NO_TEXT)
    return response


def _tokens_used(lm: Any, text: str | None, counts: Any) -> float:
    reported = counts and counts.output_tokens
    if reported and backend_name(lm) not in _COUNT_PADDING:
        # Gemini counts thinking apart; OpenAI includes it.
        return reported + ((counts.reasoning_tokens or 0) if "gemini" in backend_name(lm) else 0)
    tokenizer = lm.client.get_tokenizer() if _is_vllm(lm) else getattr(lm, "tokenizer", None)
    if not text or not hasattr(tokenizer, "tokenize"):
        return 0
    # Text can split into slightly fewer tokens than the model wrote.
    return 1.02 * len(tokenizer.tokenize(text))  # type: ignore[union-attr]


def _lineage(lm: Any) -> set[str]:
    return {cls.__module__.removeprefix("lmms_eval.models.") for cls in type(lm).__mro__}


def _is_vllm(lm: Any) -> bool:
    return "simple.vllm" in _lineage(lm)


def _passing_bar(*args: Any, **options: Any) -> tqdm:
    options.update(leave=False, disable=options.get("disable") or None)  # None: only on a terminal.
    return tqdm(*args, **options)
