"""Loads a checkpoint's processor, and applies the settings that `--model_args` gives it."""

import json
from contextlib import suppress
from typing import Any

from jinja2 import TemplateError
from PIL import Image
from transformers import AutoProcessor, AutoTokenizer

from mmad_tasks.errors import MMADError, notice_once
from mmad_tasks.models.local import versions
from mmad_tasks.models.local.checkpoint import Checkpoint, Location, first_line, reading

Messages = list[dict[str, Any]]
_TEMPLATE = "chat_template.jinja"
_FIX = (
    "If the checkpoint was saved without its processor, add processor=NAME to --model_args, "
    "naming the model that it was tuned from. That must be an instruction-tuned image-text model "
    "in transformers' own format, such as Qwen/Qwen2.5-VL-7B-Instruct or OpenGVLab/InternVL3-8B-hf."
)


def load_processor(checkpoint: Checkpoint, trust_remote_code: bool) -> Any:
    """Trainers save all of a processor, part of it or none. The rest is the base model's."""

    def load(auto_class: Any, location: Location) -> Any:
        with reading(location, _FIX):
            return auto_class.from_pretrained(
                location.name, revision=location.revision, trust_remote_code=trust_remote_code
            )

    with_tokenizer = [x for x in checkpoint.locations if x.file("tokenizer_config.json")]
    whole = (x for x in with_tokenizer if _has_image_processor(x))
    location = checkpoint.processor or next(whole, checkpoint.weights)
    processor = load(AutoProcessor, location)
    if not hasattr(processor, "image_processor"):
        raise MMADError(f"{location} has no image processor. {_FIX}")
    with_images = next(filter(_has_image_processor, checkpoint.locations), location)
    if with_images != location and not checkpoint.processor:
        processor.image_processor = load(type(processor.image_processor), with_images)
    usual = processor.tokenizer.chat_template
    if with_tokenizer and with_tokenizer[0] != location:
        trained = load(AutoTokenizer, with_tokenizer[0])
        is_changed = trained.chat_template != usual and with_tokenizer[0] != with_images
        if is_changed and _shows_images(processor, trained.chat_template):
            processor.chat_template = trained.chat_template
        if len(trained) > len(processor.tokenizer):  # Training added tokens.
            processor.tokenizer = trained
    top = checkpoint.locations[0]
    if top not in with_tokenizer and not checkpoint.processor and (path := top.file(_TEMPLATE)):
        processor.chat_template = path.read_text(encoding="utf-8")
    if not (processor.chat_template or _shows_images(processor, usual)):
        raise MMADError(f"{location} has no chat template that shows images. {_FIX}")
    processor.chat_template = processor.chat_template or usual
    return processor


def _shows_images(processor: Any, template: Any) -> bool:
    """A tokenizer's template may have been written for text alone."""
    messages = [{"role": "user", "content": [{"type": "image"}]}]
    with suppress(TypeError, ValueError, TemplateError):
        text = template and processor.apply_chat_template(messages, chat_template=template)
        return bool(text) and versions.placeholder(processor) in text
    return False


def set_thinking(processor: Any, enable_thinking: bool) -> None:
    """Set in the template itself, since releases differ in how they pass variables to it."""
    template = processor.chat_template
    template = template["default"] if isinstance(template, dict) else template
    if "enable_thinking" not in template:
        notice_once("enable_thinking has no effect: this model's chat template does not read it.")
    processor.chat_template = f"{{% set enable_thinking = {enable_thinking} +%}}{template}"


def configure_images(processor: Any, arguments: dict[str, Any]) -> None:
    if versions.IS_OLD and "crop_to_patches" in arguments:
        raise MMADError("crop_to_patches needs transformers 5.27, which needs Python 3.11.")
    processor.image_processor = _configured(processor.image_processor, arguments)
    # Two things would overrule that: a processor's presets, such as InternVL's
    # crop_to_patches, and the max_pixels that fine-tuning leaves among a tokenizer's settings.
    presets = getattr(processor, "images_kwargs", {})
    processor.images_kwargs = {name: presets[name] for name in presets.keys() - arguments}
    for name in [*arguments, *(("min_pixels", "max_pixels") if "size" in arguments else ())]:
        processor.tokenizer.init_kwargs.pop(name, None)


def whole_inputs(processor: Any, conversations: list[Messages]) -> Any:
    """As the processor makes them, padded on the left."""
    return processor.apply_chat_template(
        conversations,
        add_generation_prompt=True,
        tokenize=True,
        return_dict=True,
        return_tensors="pt",
        **versions.for_processor(processor, padding=len(conversations) > 1, padding_side="left"),
    )


def _has_image_processor(location: Location) -> bool:
    if location.file("preprocessor_config.json"):
        return True
    path = location.file("processor_config.json")
    return path is not None and b'"image_processor"' in path.read_bytes()


def _configured(image_processor: Any, arguments: dict[str, Any]) -> Any:
    """transformers ignores a misspelt name and takes a misspelt `False` as true."""
    known, present = versions.image_settings(image_processor), image_processor.to_dict()
    if unknown := arguments.keys() - known:
        raise MMADError(
            f"Unknown name in --model_args: {', '.join(sorted(unknown))}. mmad_hf takes "
            "pretrained, peft, processor, revision, dtype, load_in_4bit, load_in_8bit, device, "
            "device_map, attn_implementation, enable_thinking, trust_remote_code and cache_gib. "
            f"This model's processor takes {', '.join(sorted(known))}."
        )
    try:
        # The host leaves values such as size={"longest_edge":1024} as text.
        parsed = {
            name: json.loads(x)
            if isinstance(x, str) and not isinstance(present.get(name), str)
            else x
            for name, x in arguments.items()
        }
        configured = image_processor.from_dict(present | parsed)
        configured(images=[Image.new("RGB", (64, 64))])
    except Exception as error:  # Which one depends on the setting.
        raise MMADError(
            f"The processor refuses a value in {arguments}: {first_line(error)}\n"
            "Correct it in --model_args."
        ) from error
    return configured
