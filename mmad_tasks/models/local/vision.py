"""An image's features and positions: all that differs between the architectures that share."""

from dataclasses import dataclass
from itertools import chain
from typing import Any

import torch
from torch import Tensor
from transformers.utils import ModelOutput

from mmad_tasks.models.local.pieces import Piece, joined


@dataclass
class ImageFeatures(ModelOutput):
    """What a language model reads of its vision tower's output."""

    pooler_output: Any = None
    deepstack_features: Any = None  # Qwen3-VL adds these to its first layers.


def bytes_per_image_token(model: Any) -> int:
    depths = 1 + len(getattr(model.config.vision_config, "deepstack_visual_indexes", ()))
    return depths * model.config.get_text_config().hidden_size * model.dtype.itemsize


def encode(model: Any, piece: Piece, device: torch.device) -> None:
    """Swap an image's pixels for its features, unless that has been done."""
    if "pixel_values" not in piece.vision:
        return
    inputs = {name: value.to(device) for name, value in piece.vision.items()}
    output = model.base_model.get_image_features(**inputs, return_dict=True)
    grid = piece.vision.get("image_grid_thw")
    piece.vision.clear()
    piece.vision.update(
        features=output.pooler_output, deep_stack=output.get("deepstack_features", []), grid=grid
    )


def image_inputs(pieces: tuple[Piece, ...]) -> dict[str, Any]:
    """The features of the images among these pieces, as the model would have made them at once."""
    images = [piece.vision for piece in pieces if piece.vision]
    if not images:
        return {}
    depths = zip(*(image["deep_stack"] for image in images), strict=True)
    output = ImageFeatures(
        pooler_output=_join([image["features"] for image in images]),
        deepstack_features=[_join(depth) for depth in depths],
    )
    return {"mm_encoder_outputs": {"image": output}}


def stem_positions(model: Any, pieces: tuple[Piece, ...]) -> Tensor:
    """One position a token, or for Qwen three rows of them: time, height and width."""
    ids = torch.tensor([joined(pieces)])
    grids = [piece.vision["grid"] for piece in pieces if piece.vision.get("grid") is not None]
    if not grids:
        return torch.arange(ids.shape[1])
    positions, _ = model.base_model.get_rope_index(
        ids,
        mm_token_type_ids=(ids == model.config.image_token_id).int(),
        image_grid_thw=torch.cat(grids),
    )
    return positions[:, 0]


def _join(features: Any) -> Any:
    """InternVL gives one tensor for all images, the others a sequence of tensors."""
    return torch.cat(features) if isinstance(features[0], Tensor) else list(chain(*features))
