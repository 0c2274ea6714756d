"""Sharing for models in which every layer attends to the whole prompt.

A batch is one sequence in one cache: a stem, then each question's own tokens. Every token keeps
the position that it would have in its own prompt, and the attention mask shows it only the stem
and its own question. So nothing is padded, and no stem is copied for each question.
"""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from transformers import AttentionInterface, DynamicCache

from mmad_tasks.models.local.pieces import Piece, tokens_of
from mmad_tasks.models.local.sharing import (
    Group,
    Sharing,
    Writing,
    likely_again,
    opening_and_tails,
)
from mmad_tasks.models.local.vision import showing, stem_positions

_ATTENTION = "mmad_packed"


class Packed(Sharing):
    def start(self, groups: list[Group]) -> tuple[Writing, Tensor]:
        caches, sees, positions, logits = zip(*map(self._read, groups), strict=True)
        cache = DynamicCache(
            (torch.cat([x.keys for x in layer], -2), torch.cat([x.values for x in layer], -2))
            for layer in zip(*(cache.layers for cache in caches), strict=True)
        )
        writing = _Writing(self, cache, torch.block_diag(*sees), torch.cat(positions))
        return writing, torch.cat(logits)

    def forward(
        self, ids: Tensor, positions: Tensor, sees: Tensor, cache: DynamicCache, **inputs: Any
    ) -> Tensor:
        dtype, config = self.model.dtype, self.model.config.get_text_config()
        mask = torch.zeros(sees.shape, dtype=dtype, device=self.device)
        mask.masked_fill_(~sees.to(self.device), torch.finfo(dtype).min)
        # Only the language model changes, so the vision tower may keep FlashAttention.
        usual, config._attn_implementation = config._attn_implementation, _ATTENTION
        try:
            return self.logits(
                cache,
                input_ids=ids[None],
                position_ids=positions.unsqueeze(-2),
                attention_mask=mask[None, None],
                **inputs,
            )[0]
        finally:
            config._attn_implementation = usual

    def _read(self, group: Group) -> tuple[DynamicCache, Tensor, Tensor, Tensor]:
        """One forward pass over what is new in a group's stem, and over all of its tails.

        After the cache, each tensor has a row for each prompt: which tokens are its own, its next
        position, and its logits.
        """
        stem = group[0].stem
        known, cache, _ = self.recall(stem)
        cache = _select(cache, slice(None)) if known else DynamicCache()
        start = len(tokens_of(stem[:known]))

        opening, tails = opening_and_tails(group)
        shared = (*stem, Piece(opening))
        positions = stem_positions(self.model, shared)
        after_shared = int(positions.max()) + 1 if positions.numel() else 0
        own = torch.cat([torch.arange(len(tail)) for tail in tails]) + after_shared
        positions = torch.cat([positions, own.expand(*positions.shape[:-1], -1)], dim=-1)

        ids = torch.tensor(tokens_of(shared) + tuple(token for tail in tails for token in tail))
        lengths = torch.tensor([len(tokens_of(shared)), *map(len, tails)])
        owner = torch.repeat_interleave(lengths)  # 0 for shared tokens, then each tail's number.
        sees = ((owner == 0) | (owner == owner[start:, None])).tril_(start)
        last = lengths.cumsum(0)[1:] - 1 - start
        with showing(self.model, stem, known, self.device) as images:
            wanted = {"logits_to_keep": last.tolist()}  # device_map would move a tensor.
            logits = self.forward(
                ids[start:], positions[..., start:], sees, cache, **wanted, **images
            )
        if len(logits) > len(last):  # Not every release of every model heeds logits_to_keep.
            logits = logits[last]
        for n in likely_again(stem, known):
            if length := len(tokens_of(stem[:n])):
                after = int(positions[..., :length].max()) + 1
                self.keep(stem[:n], _select(cache, slice(length)), after)
        return cache, sees[last], after_shared + lengths[1:], logits


@dataclass
class _Writing:
    packed: Packed
    cache: DynamicCache
    sees: Tensor
    position: Tensor

    def keep(self, rows: Tensor) -> None:
        needed = self.sees[rows].any(0)
        self.sees, self.position = self.sees[rows][:, needed], self.position[rows]
        self.cache = _select(self.cache, needed)

    def step(self, tokens: Tensor) -> Tensor:
        self.sees = torch.cat([self.sees, torch.eye(len(tokens), dtype=torch.bool)], dim=1)
        logits = self.packed.forward(tokens, self.position, self.sees, self.cache)
        self.position = self.position + 1
        return logits


def _select(cache: Any, tokens: Tensor | slice) -> DynamicCache:
    """A copy, with only these tokens."""
    return DynamicCache((x.keys[:, :, tokens], x.values[:, :, tokens]) for x in cache.layers)


def _attention(
    module: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor,
    scaling: float | None = None,
    **_: Any,
) -> tuple[Tensor, None]:
    """SDPA on one sequence. Given a mask, transformers' own copies the whole cache for each head
    that shares it, in every layer and for every token. Here those heads get views.
    """
    query = query[0].unflatten(0, (key.shape[1], -1))
    key, value = (x[0, :, None].expand(-1, query.shape[1], -1, -1) for x in (key, value))
    output = torch.nn.functional.scaled_dot_product_attention(
        query, key, value, attention_mask, scale=scaling
    )
    return output.flatten(0, 1).transpose(0, 1)[None].contiguous(), None


AttentionInterface.register(_ATTENTION, _attention)
