"""An image's features and positions, for the architectures that take images one by one."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from typing import Any

import torch
from torch import Tensor
from transformers import BatchFeature

from mmad_tasks.models.local import versions
from mmad_tasks.models.local.pieces import Piece, Stem, tokens_of


def bytes_per_image_token(model: Any) -> int:
    depths = 1 + len(getattr(model.config.vision_config, "deepstack_visual_indexes", ()))
    return depths * model.config.get_text_config().hidden_size * model.dtype.itemsize


@contextmanager
def showing(model: Any, stem: Stem, known: int, device: torch.device) -> Iterator[dict[str, Any]]:
    """Arguments for a forward pass over the stem from piece `known` on. Meanwhile the model gets
    these images' remembered features whenever it asks its vision tower.
    """
    images = [_encoded(model, piece, device) for piece in stem[known:] if piece.image_id]
    if not images:
        yield {}
        return
    depths = zip(*(image["deep_stack"] for image in images), strict=True)
    features = _join([image["features"] for image in images])
    output = versions.as_output(features, [_join(depth) for depth in depths])
    # Gemma lets an image's tokens see one another, and looks them up by their place in the prompt.
    types = _token_types(model, stem).to(device)
    names = dict.fromkeys(["token_type_ids", "mm_token_type_ids"], types)
    model.model.get_image_features = lambda *_, **__: output
    try:
        yield {"pixel_values": torch.empty(0), **versions.accepted(type(model).forward, names)}
    finally:
        del model.model.get_image_features


def stem_positions(model: Any, stem: Stem) -> Tensor:
    """One position a token, or for Qwen and GLM three rows of them: time, height and width."""
    ids = torch.tensor([tokens_of(stem)])
    grids = [grid for piece in stem if (grid := piece.vision.get("image_grid_thw")) is not None]
    if not grids:
        return torch.arange(ids.shape[1])
    rope_index = model.model.get_rope_index
    types = versions.accepted(rope_index, {"mm_token_type_ids": _token_types(model, stem)})
    return rope_index(ids, image_grid_thw=torch.cat(grids), **types)[0][:, 0]


def _encoded(model: Any, piece: Piece, device: torch.device) -> dict[str, Any]:
    """Swaps an image's pixels for its features, unless that has been done."""
    vision, encode = piece.vision, model.model.get_image_features
    if "features" not in vision:
        inputs = BatchFeature(versions.accepted(encode, vision)).to(device, model.dtype)
        features, deep_stack = versions.features_in(encode(**inputs))
        grid = vision.get("image_grid_thw")
        vision.clear()
        vision.update(features=features, deep_stack=deep_stack, image_grid_thw=grid)
    return vision


def _token_types(model: Any, stem: Stem) -> Tensor:
    return (torch.tensor([tokens_of(stem)]) == model.config.image_token_id).int()


def _join(features: Any) -> Any:
    """Some models give one tensor for all images, and others a sequence of tensors."""
    return torch.cat(features) if isinstance(features[0], Tensor) else list(chain(*features))
