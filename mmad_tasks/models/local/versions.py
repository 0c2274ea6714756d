"""All that differs between the releases of transformers that we run on, from 4.57."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import transformers
from packaging.version import Version
from transformers.utils import ModelOutput

_VERSION = Version(transformers.__version__)
IS_OLD = Version("5.27.0.dev0") > _VERSION  # Python 3.10 cannot have a release after 5.20.


def accepted(function: Callable[..., Any], arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Those of the arguments that the function names."""
    names = inspect.signature(function).parameters
    return {name: value for name, value in arguments.items() if name in names}


def model_type(model: Any) -> str:
    """The class's, since in 4.57 a Qwen config answers with that of its language model."""
    return type(model.config).model_type


def cache_argument(model: Any) -> str:
    return "cache" if accepted(type(model).forward, {"cache": None}) else "past_key_values"


def for_processor(processor: Any, **arguments: Any) -> dict[str, Any]:
    """In the form in which `apply_chat_template` passes them on."""
    return accepted(processor.apply_chat_template, {"processor_kwargs": arguments}) or arguments


def placeholder(processor: Any) -> str:
    """What stands for an image in a chat template's text, or "" if the processor does not say."""
    name = "boi_token" if type(processor).__name__ == "Gemma3Processor" else "image_token"
    return str(getattr(processor, name, ""))


def image_settings(image_processor: Any) -> set[str]:
    if declared := getattr(image_processor, "valid_kwargs", None):
        return set(declared.__annotations__)
    return inspect.signature(image_processor.preprocess).parameters.keys() - {"images", "kwargs"}


@dataclass
class ImageFeatures(ModelOutput):
    """What a language model reads of the output of `get_image_features`."""

    pooler_output: Any = None
    deepstack_features: Any = None  # Qwen3-VL adds these to its first layers.


def features_in(output: Any) -> tuple[Any, Any]:
    """The features and the deep stack in what `get_image_features` returned."""
    if hasattr(output, "pooler_output"):
        return output.pooler_output, getattr(output, "deepstack_features", None) or []
    return output if isinstance(output[0], tuple) else (output, [])


def as_output(features: Any, deep_stack: Any) -> Any:
    if _VERSION.major >= 5:
        return ImageFeatures(pooler_output=features, deepstack_features=deep_stack)
    return (features, deep_stack) if deep_stack else features
