"""Sharing for any model, including those with sliding windows or recurrent layers.

The model reads a stem once, and each question from a copy of the cache after it. The copies are
then padded on the left and stacked, as if the prompts had been read as an ordinary batch. Padding
between a stem and its questions would corrupt windows and recurrent states.
"""

from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_map
from transformers import BatchFeature, DynamicCache

from mmad_tasks.models.local import versions
from mmad_tasks.models.local.pieces import Stem, Tokens, tokens_of
from mmad_tasks.models.local.sharing import (
    Group,
    Sharing,
    Writing,
    likely_again,
    opening_and_tails,
)
from mmad_tasks.models.local.vision import showing, stem_positions


class Forked(Sharing):
    """Takes stems in which each image is a piece."""

    def start(self, groups: list[Group]) -> tuple[Writing, Tensor]:
        caches, positions, logits = [], [], []
        for group in groups:
            cache, position = self._read_stem(group[0].stem)
            opening, tails = opening_and_tails(group) if group[1:] else ((), [group[0].tail])
            if opening:
                self._read(cache, opening, torch.arange(len(opening)) + position)
                position += len(opening)
            for tail in tails:
                caches.append(deepcopy(cache))
                logits.append(self._read(caches[-1], tail, torch.arange(len(tail)) + position))
                positions.append(position + len(tail))
        lengths = torch.tensor([len(prompt.ids) for group in groups for prompt in group])
        mask = torch.arange(int(lengths.max()), 0, -1) <= lengths[:, None]
        writing = _Writing(self, _stacked(caches), mask.long(), torch.tensor(positions))
        return writing, torch.cat(logits)

    def _read_stem(self, stem: Stem) -> tuple[Any, int]:
        """The cache after a stem, and the next position."""
        known, cache, position = self.recall(stem)
        cache = deepcopy(cache) if known else DynamicCache(config=self.model.config)
        for end in likely_again(stem, known):
            if tokens_of(stem[known:end]):
                position = self._read_pieces(cache, stem[:end], known)
                self.keep(stem[:end], deepcopy(cache), position)
            known = end
        return cache, position

    def _read_pieces(self, cache: Any, stem: Stem, known: int) -> int:
        ids, positions = tokens_of(stem[known:]), stem_positions(self.model, stem)
        with showing(self.model, stem, known, self.device) as images:
            self._read(cache, ids, positions[..., -len(ids) :], **images)
        return int(positions.max()) + 1

    def _read(self, cache: Any, ids: Tokens, positions: Tensor, **images: Any) -> Tensor:
        inputs = {"input_ids": torch.tensor([ids]), "position_ids": positions.unsqueeze(-2)}
        return self.last_logits(cache, **inputs, **images)

    def last_logits(self, cache: Any, **inputs: Any) -> Tensor:
        last = versions.accepted(type(self.model).forward, {"logits_to_keep": 1})
        return self.logits(cache, **inputs, **last)[:, -1]


class ForkedWhole(Forked):
    """Takes stems of one piece, which the model reads from the processor's own output."""

    def _read_pieces(self, cache: Any, stem: Stem, known: int) -> int:
        [piece] = stem
        self.last_logits(cache, **BatchFeature(piece.vision).to(self.device, self.model.dtype))
        # Where an image takes fewer positions than tokens, the model notes the difference.
        shifts = (vars(module).get("rope_deltas") for module in self.model.modules())
        return len(piece.ids) + next((int(x) for x in shifts if x is not None), 0)


@dataclass
class _Writing:
    forked: Forked
    cache: Any
    mask: Tensor
    position: Tensor

    def keep(self, rows: Tensor) -> None:
        self.cache.reorder_cache(rows.nonzero()[:, 0])
        self.mask, self.position = self.mask[rows], self.position[rows]

    def step(self, tokens: Tensor) -> Tensor:
        self.mask = torch.nn.functional.pad(self.mask, (0, 1), value=1)
        inputs = {"input_ids": tokens[:, None], "position_ids": self.position[:, None]}
        self.position = self.position + 1
        return self.forked.last_logits(self.cache, **inputs, attention_mask=self.mask)


def _stacked(caches: list[Any]) -> Any:
    """One cache with a row for each. The others are emptied as it grows."""
    for layers in zip(*(cache.layers for cache in caches), strict=True):
        for name in vars(layers[0]):
            values = [vars(layer).pop(name) for layer in layers[1:]]
            vars(layers[0])[name] = _stacked_state(name, [vars(layers[0])[name], *values])
    return caches[0]


def _stacked_state(name: str, values: list[Any]) -> Any:
    if name in ("keys", "values") and values[0] is not None:
        length = max(x.shape[-2] for x in values)
        pad = torch.nn.functional.pad
        return torch.cat([pad(x, (0, 0, length - x.shape[-2], 0)) for x in values])
    if name in ("conv_states", "recurrent_states"):
        return tree_map(lambda *rows: None if rows[0] is None else torch.cat(rows), *values)
    return max(values) if name.startswith("cumulative_length") else values[0]
