"""Loads a checkpoint's weights and adapters, or gives a message that names the fix."""

import importlib.util
import re
import warnings
from typing import Any

import torch
from transformers import AutoModelForImageTextToText, BitsAndBytesConfig

from mmad_tasks.errors import MMADError
from mmad_tasks.models.local.borrowing import needs_wrapper, unwrapped
from mmad_tasks.models.local.checkpoint import Checkpoint, Location, first_line, reading

DTYPES = ("auto", "bfloat16", "float16", "float32", "float64")
_FIX = (
    "Check --model_args. The model must be a folder or a Hugging Face repository that "
    "AutoModelForImageTextToText can load; a gated one needs HF_TOKEN."
)
_ADAPTER_FIX = "It must be a PEFT adapter, on the base model that it was trained on."
# Many adapters were trained before transformers 4.52 moved the layers.
_RENAMED = {
    r"^(visual|vision_tower|multi_modal_projector)\.": r"model.\1.",
    r"^(language_model\.)?model\.(?=layers|embed_tokens|norm)": "model.language_model.",
    r"^language_model\.lm_head": "lm_head",
}
_EMBEDDINGS = re.compile(r"(embed_tokens|lm_head)(\.base_layer)?\.weight$")


def usable_device(name: str | torch.device) -> torch.device:
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:  # Which one depends on the build.
        raise MMADError(
            f"mmad_hf cannot use device={name}: {first_line(error)}\n"
            "Leave it out to get the best device here, or give one such as cpu, cuda:0 or mps."
        ) from error


def load_model(
    checkpoint: Checkpoint, dtype: str | None, device: torch.device, bits: int, **arguments: Any
) -> Any:
    """`bits` is 4 or 8 to quantise, and otherwise 0."""
    # Most CPUs emulate half precision, slowly. "auto" is the checkpoint's own type.
    dtype = dtype or ("float32" if device.type == "cpu" else "auto")
    if dtype not in DTYPES:
        raise MMADError(f"mmad_hf does not know dtype={dtype}. Use one of {', '.join(DTYPES)}.")
    if checkpoint.adapters:
        _require("peft", "An adapter")
    if bits:
        _require("bitsandbytes", f"load_in_{bits}bit")
        arguments["quantization_config"] = _quantization(bits, dtype)
    location = checkpoint.weights
    load: Any = AutoModelForImageTextToText.from_pretrained
    with reading(location, _FIX):
        model, loaded = load(
            location.name,
            revision=location.revision,
            dtype=dtype,
            output_loading_info=True,
            **arguments,
        )
    if missing := dict(model.named_parameters()).keys() & set(loaded["missing_keys"]):
        raise MMADError(
            f"{location} lacks {len(missing):,} weights, such as {min(missing)}, which would be "
            "random. Save the model again, outside any wrapper and with its adapter merged."
        )
    for adapter in checkpoint.adapters:
        with reading(adapter, _ADAPTER_FIX):
            model = _adapted(model, adapter)
    return model.eval()


def _require(package: str, feature: str) -> None:
    if not importlib.util.find_spec(package):
        raise MMADError(f"{feature} needs another package: pip install {package}")


def _quantization(bits: int, dtype: str) -> BitsAndBytesConfig:
    if bits == 8:
        return BitsAndBytesConfig(load_in_8bit=True)
    # As in QLoRA. The library's defaults are a coarser type, and sums in float32.
    compute = "bfloat16" if dtype == "auto" else dtype
    return BitsAndBytesConfig(
        load_in_4bit=True, bnb_4bit_quant_type="nf4", bnb_4bit_compute_dtype=compute
    )


def _adapted(model: Any, adapter: Location) -> Any:
    import peft

    if not adapter.file("adapter_config.json"):
        raise ValueError("it has no adapter_config.json.")
    # Training may have added tokens, and then the adapter holds all the embeddings.
    weights = peft.load_peft_weights(adapter.name, device="cpu", revision=adapter.revision)
    if rows := {len(weight) for name, weight in weights.items() if _EMBEDDINGS.search(name)}:
        model.resize_token_embeddings(max(rows), mean_resizing=False)
    moved = hasattr(model.base_model, "language_model") and "prompt_embeddings" not in weights
    del weights
    with warnings.catch_warnings():
        # PEFT only warns of weights that it could not place, and would run without them.
        warnings.filterwarnings("error", ".*(missing adapter keys|unexpected adapter keys.*lora_)")
        try:
            wrapped = peft.PeftModel.from_pretrained(
                model,
                adapter.name,
                revision=adapter.revision,
                torch_device="cpu",
                key_mapping=_RENAMED if moved else None,
            )
        except (UserWarning, RuntimeError, KeyError) as error:
            reason = " ".join(str(error).split())[:300]
            raise ValueError(f"its weights do not fit the base model. {reason}") from error
    # Merging would round the adapter away in quantised weights.
    if getattr(model, "is_quantized", False) or needs_wrapper(wrapped):
        return unwrapped(wrapped)
    return wrapped.merge_and_unload()
