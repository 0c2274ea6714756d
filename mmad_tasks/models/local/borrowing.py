"""Using a model that belongs to a training loop, and handing it back as it was."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from accelerate.utils import extract_model_from_parallel


def unwrapped(model: Any) -> Any:
    """The transformers model inside a trainer's wrappers, with an adapter's layers in it."""
    model = extract_model_from_parallel(model, keep_torch_compile=False)
    is_peft = hasattr(model, "active_peft_config")
    return model.get_base_model() if is_peft and not needs_wrapper(model) else model


def needs_wrapper(peft_model: Any) -> bool:
    """Soft prompts and activated LoRA are applied by PEFT's wrapper, and not by the layers."""
    adapter = peft_model.active_peft_config
    return adapter.is_prompt_learning or bool(getattr(adapter, "alora_invocation_tokens", None))


@contextmanager
def lent(model: Any) -> Iterator[None]:
    """Evaluation mode also suspends gradient checkpointing, which would drop the cache."""
    # Qwen keeps rope_deltas from one call to the next.
    states = [
        (module, {k: v for k, v in vars(module).items() if k in ("training", "rope_deltas")})
        for module in model.modules()
    ]
    try:
        model.eval()
        with torch.no_grad():  # A buffer made in inference mode could not be trained with.
            yield
    finally:
        for module, state in states:
            vars(module).update(state)
