"""Turns `--model_args` into a model and a processor, or into a message that names the fix."""

import json
from typing import Any

import torch
import transformers
from huggingface_hub.dataclasses import validate_typed_dict
from huggingface_hub.errors import StrictDataclassError
from packaging.version import Version
from safetensors import SafetensorError
from transformers import AutoModelForImageTextToText, AutoProcessor

from mmad_tasks.errors import MMADError

DTYPES = ("auto", "bfloat16", "float16", "float32", "float64")
# Python 3.10 cannot have a release after 5.20.
OLD_TRANSFORMERS = Version(transformers.__version__) < Version("5.27.0.dev0")


def usable_device(name: str | torch.device) -> torch.device:
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:  # Which one depends on the build.
        raise MMADError(
            f"mmad_hf cannot use device={name}: {_first_line(error)}\n"
            "Leave it out to get the best device here, or give one such as cpu, cuda:0 or mps."
        ) from error


def load_processor(pretrained: str, source: dict[str, Any], arguments: dict[str, Any]) -> Any:
    """`source` says how to find the files; `arguments` are settings of the image processor."""
    processor = _load(AutoProcessor, pretrained, **source)
    if not hasattr(processor, "image_processor") or not processor.chat_template:
        raise MMADError(
            f"pretrained={pretrained} has no image processor with a chat template. Give an "
            "instruction-tuned image-text model in transformers' own format, such as "
            "Qwen/Qwen2.5-VL-7B-Instruct or OpenGVLab/InternVL3-8B-hf."
        )
    if OLD_TRANSFORMERS and "crop_to_patches" in arguments:
        raise MMADError("This transformers ignores crop_to_patches. Use Python 3.11 or later.")
    if arguments:
        processor.image_processor = _configured(processor.image_processor, arguments)
        # Two things would overrule that: a processor's presets, such as InternVL's
        # crop_to_patches, and the max_pixels that fine-tuning leaves among a tokenizer's settings.
        presets = getattr(processor, "images_kwargs", {})
        processor.images_kwargs = {name: presets[name] for name in presets.keys() - arguments}
        for name in arguments:
            processor.tokenizer.init_kwargs.pop(name, None)
    return processor


def load_model(pretrained: str, dtype: str | None, device: torch.device, **arguments: Any) -> Any:
    # Most CPUs emulate half precision, slowly. "auto" is the checkpoint's own type.
    dtype = dtype or ("float32" if device.type == "cpu" else "auto")
    if dtype not in DTYPES:
        raise MMADError(f"mmad_hf does not know dtype={dtype}. Use one of {', '.join(DTYPES)}.")
    return _load(AutoModelForImageTextToText, pretrained, dtype=dtype, **arguments)


def _configured(image_processor: Any, arguments: dict[str, Any]) -> Any:
    """transformers ignores a misspelt name and takes a misspelt `False` as true."""
    accepted = image_processor.valid_kwargs
    if unknown := arguments.keys() - accepted.__annotations__.keys():
        raise MMADError(
            f"Unknown name in --model_args: {', '.join(sorted(unknown))}. mmad_hf takes "
            "pretrained, revision, dtype, device, device_map, attn_implementation, "
            "trust_remote_code and cache_gib. This model's processor takes "
            f"{', '.join(sorted(accepted.__annotations__))}."
        )
    try:
        # The host leaves values such as size={"longest_edge":1024} as text.
        parsed = {
            name: json.loads(value) if isinstance(value, str) and value[:1] in "{[" else value
            for name, value in arguments.items()
        }
        validate_typed_dict(accepted, parsed)
        return image_processor.from_dict(image_processor.to_dict(), **parsed)
    except (StrictDataclassError, ValueError) as error:
        raise MMADError(
            f"The processor refuses a value in {arguments}: {error}\nCorrect it in --model_args."
        ) from error


def _load(auto_class: Any, pretrained: str, **arguments: Any) -> Any:
    try:
        return auto_class.from_pretrained(pretrained, **arguments)
    except (OSError, ValueError, ImportError, SafetensorError) as error:
        raise MMADError(
            f"mmad_hf cannot load pretrained={pretrained}: {_first_line(error)}\n"
            "Check --model_args. The model must be a folder or a Hugging Face repository that "
            "AutoModelForImageTextToText can load; a gated one needs HF_TOKEN."
        ) from error


def _first_line(error: Exception) -> str:
    """The rest often lists every architecture or operator there is."""
    return str(error).strip().partition("\n")[0]
