"""How each architecture shares, and the check of one that the tests do not cover."""

from typing import Any

import torch
from torch import Tensor
from transformers import DynamicCache, LogitsProcessorList, PreTrainedModel

from mmad_tasks.models.local.forked import Forked, ForkedWhole
from mmad_tasks.models.local.generation import GREEDY
from mmad_tasks.models.local.packed import Packed
from mmad_tasks.models.local.pieces import ImageSplitter, WholeSplitter
from mmad_tasks.models.local.sharing import Sharing
from mmad_tasks.models.local.versions import IS_OLD, model_type
from mmad_tasks.models.local.vision import bytes_per_image_token

# The tests compare each of these with plain `generate`.
TESTED: dict[str, type[Sharing]] = {
    "gemma3": Forked,
    "gemma4": Forked,
    "glm4v": Packed,
    "idefics3": Packed,
    "internvl": Packed,
    "llava_onevision": Packed,
    "qwen2_5_vl": Packed,
    "qwen2_vl": Packed,
    "qwen3_5": Forked,
    "qwen3_5_moe": Forked,
    "qwen3_vl": Packed,
    "qwen3_vl_moe": Packed,
    "smolvlm": Packed,
}
Splitter = ImageSplitter | WholeSplitter


def obstacle(model: Any) -> str | None:
    """Why the model cannot share, if that is plain without trying."""
    if not isinstance(model, PreTrainedModel):
        return "this kind of adapter acts on the whole prompt"
    if model.config.is_encoder_decoder or getattr(model.config, "image_token_id", None) is None:
        return "the model does not read images as tokens of the reply's prefix"
    return None


def way_of(model: Any) -> type[Sharing]:
    # Code from the Hub may keep a known model type and compute something else.
    is_known = type(model).__module__.startswith("transformers.models.")
    way = TESTED.get(model_type(model), ForkedWhole) if is_known else ForkedWhole
    return Forked if way is Packed and any(DynamicCache(config=model.config).is_sliding) else way


def is_tested(model: Any) -> bool:
    return not IS_OLD and way_of(model) is TESTED.get(model_type(model))


def splitter_for(model: Any, processor: Any, max_bytes: float) -> Splitter:
    token = model.config.image_token_id
    if way_of(model) is ForkedWhole:
        return WholeSplitter(processor, token)
    return ImageSplitter(processor, token, max_bytes / bytes_per_image_token(model))


def agrees(model: Any, shared: dict[str, Any], plain: list[dict[str, Any]]) -> bool:
    """Whether a shared batch has its prompts' own logits for three tokens, up to rounding."""
    ours = _logits(model, shared)
    theirs = torch.cat([_logits(model, inputs) for inputs in plain])
    error = (ours - theirs).std(-1) / theirs.std(-1)
    return bool(error.max() <= (1e-3 if model.dtype.itemsize >= 4 else 0.05))


def _logits(model: Any, inputs: dict[str, Any]) -> Tensor:
    seen = []

    def note(ids: Tensor, scores: Tensor) -> Tensor:
        """Both sides go on with the same token, however near a tie is."""
        seen.append(scores.nan_to_num(neginf=0))
        return torch.zeros_like(scores).scatter_(1, ids[:, -1:].clamp(min=1), 1)

    settings = {"max_new_tokens": 3, "num_beams": 1, "eos_token_id": 0, "pad_token_id": 0}
    noting = LogitsProcessorList([note])
    model.generate(**inputs, **GREEDY, **settings, use_cache=True, logits_processor=noting)
    return torch.stack(seen, dim=1)
