"""Answers many questions from one copy of what they share.

A batch is one sequence in one cache: a stem, then each question's own tokens. Every token keeps
the position that it would have in its own prompt, and the attention mask shows it only the stem
and its own question. So nothing is padded, and no stem is copied for each question.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from cachetools import LRUCache
from more_itertools import longest_common_prefix
from torch import Tensor
from transformers import DynamicCache, PreTrainedModel

from mmad_tasks.models.local.pieces import Piece, Prompt, joined, remember
from mmad_tasks.models.local.versions import IS_OLD
from mmad_tasks.models.local.vision import encode, image_inputs, stem_positions

# The tests compare each of these with plain `generate`.
PROVEN = ("idefics3", "internvl", "qwen2_5_vl", "qwen2_vl", "qwen3_vl", "qwen3_vl_moe", "smolvlm")
# Masked attention costs as much as any other, so a group's cost grows with the square of its size.
MAX_GROUP = 16

Group = list[Prompt]  # Prompts with one stem.
Layers = list[tuple[Tensor, Tensor]]  # Each layer's keys and values, with tokens on axis -2.


def obstacle(model: Any) -> str | None:
    """Why the model cannot share, if it cannot."""
    if not isinstance(model, PreTrainedModel):
        return "this kind of adapter acts on the whole prompt"
    if model.config.model_type not in PROVEN:
        return f"sharing is not proven for the {model.config.model_type} architecture"
    if IS_OLD and model.config.model_type == "smolvlm":
        return "sharing for SmolVLM2 needs transformers 5.27"
    attention = model.config.get_text_config()._attn_implementation
    if attention not in ("sdpa", "eager"):
        return f"sharing needs attn_implementation=sdpa or eager, not {attention}"
    if any(DynamicCache(config=model.config).is_sliding):
        return "sharing does not support sliding-window attention"
    return None


@dataclass
class Started:
    """Prompts that the model has read. Each tensor has a row for each prompt."""

    layers: Layers
    sees: Tensor  # Which tokens of the cache are the prompt's.
    next_position: Tensor
    logits: Tensor


class Sharing:
    def __init__(self, model: Any, device: torch.device, max_bytes: float) -> None:
        self.model = model
        self.device = device
        self.stems: LRUCache = LRUCache(
            max_bytes, getsizeof=lambda layers: sum(k.nbytes + v.nbytes for k, v in layers)
        )

    def inputs(self, groups: list[Group]) -> dict[str, Any]:
        """Arguments that make `generate` answer these prompts by sharing."""
        rows = [prompt.ids for group in groups for prompt in group]
        width = max(map(len, rows))
        # Only logits processors read these. A row's own token as padding adds nothing to penalise.
        ids = [row[:1] * (width - len(row)) + row for row in rows]
        mask = [[0] * (width - len(row)) + [1] * len(row) for row in rows]
        return {
            "input_ids": torch.tensor(ids, device=self.device),
            "attention_mask": torch.tensor(mask, device=self.device),
            "custom_generate": partial(self._decode, groups),
        }

    def _decode(
        self,
        groups: list[Group],
        model: Any,
        input_ids: Tensor,
        logits_processor: Any,
        stopping_criteria: Any,
        generation_config: Any,
        **model_kwargs: Any,
    ) -> Tensor:
        """The loop of `generate`, in which a finished reply stops costing anything."""
        started = _together([self._read(group) for group in groups])
        cache, sees, position = DynamicCache(started.layers), started.sees, started.next_position
        logits = started.logits.to(input_ids.device, torch.float32)
        del started  # The cache holds a copy.
        live = torch.arange(len(input_ids))
        while True:
            scores = logits_processor(input_ids, logits.clone())[live]
            tokens = torch.full_like(input_ids[:, 0], generation_config.pad_token_id)
            tokens[live] = _choose(scores, generation_config.do_sample)
            input_ids = torch.cat([input_ids, tokens[:, None]], dim=1)
            goes_on = ~stopping_criteria(input_ids, None)[live].cpu()
            if not goes_on.any():
                return input_ids
            if not goes_on.all():
                live, sees, position = live[goes_on], sees[goes_on], position[goes_on]
                needed = sees.any(0)
                cache, sees = DynamicCache(_select(cache, needed)), sees[:, needed]
            sees = torch.cat([sees, torch.eye(len(live), dtype=torch.bool)], dim=1)
            logits[live] = self._forward(tokens[live], position, sees, cache).to(logits)
            position = position + 1

    def _read(self, group: Group) -> Started:
        """One forward pass over what is new in a group's stem, and over all of its tails."""
        stem = group[0].stem
        for piece in stem:
            encode(self.model, piece, self.device)
        known = next((n for n in range(len(stem), 0, -1) if stem[:n] in self.stems), 0)
        cache = DynamicCache(self.stems[stem[:known]] if known else None)
        start = len(joined(stem[:known]))

        # Tails open alike, too. Each keeps at least its last token, whose logits we need.
        opening = tuple(longest_common_prefix(prompt.tail[:-1] for prompt in group))
        tails = [prompt.tail[len(opening) :] for prompt in group]
        shared = (*stem, Piece(opening))
        positions = stem_positions(self.model, shared)
        after_shared = int(positions.max()) + 1 if positions.numel() else 0
        own = torch.cat([torch.arange(len(tail)) for tail in tails]) + after_shared
        positions = torch.cat([positions, own.expand(*positions.shape[:-1], -1)], dim=-1)

        ids = torch.tensor(joined(shared) + tuple(token for tail in tails for token in tail))
        lengths = torch.tensor([len(joined(shared)), *map(len, tails)])
        owner = torch.repeat_interleave(lengths)  # 0 for shared tokens, then each tail's number.
        sees = ((owner == 0) | (owner == owner[start:, None])).tril_(start)
        last = lengths.cumsum(0)[1:] - 1 - start
        logits = self._forward(
            ids[start:],
            positions[..., start:],
            sees,
            cache,
            logits_to_keep=last.tolist(),  # device_map would send a tensor to the first GPU.
            **image_inputs(stem[known:]),
        )
        self._keep(group, cache)
        return Started(_select(cache, slice(None)), sees[last], after_shared + lengths[1:], logits)

    def _keep(self, group: Group, cache: DynamicCache) -> None:
        """Remember the beginnings that are likely to come again."""
        stem = group[0].stem
        # The opening text; that and the first reference; all of it if more questions may follow.
        likely = [stem[:n] for n in (1, 2) if n < len(stem)]
        if stem and len(group) == MAX_GROUP:
            likely.append(stem)
        for pieces in likely:
            if self.stems.get(pieces) is None:  # Unlike `in`, this counts as a use.
                remember(self.stems, pieces, _select(cache, torch.arange(len(joined(pieces)))))

    def _forward(
        self, ids: Tensor, positions: Tensor, sees: Tensor, cache: DynamicCache, **inputs: Any
    ) -> Tensor:
        device, dtype = self.device, self.model.dtype
        mask = torch.zeros(sees.shape, dtype=dtype, device=device)
        mask.masked_fill_(~sees.to(device), torch.finfo(dtype).min)
        return self.model(
            input_ids=ids[None].to(device),
            position_ids=positions.unsqueeze(-2).to(device),
            attention_mask=mask[None, None],
            use_cache=True,
            **{"past_key_values" if IS_OLD else "cache": cache},
            **inputs,
        ).logits[0]


def _choose(scores: Tensor, sample: bool) -> Tensor:
    return torch.multinomial(scores.softmax(-1), 1)[:, 0] if sample else scores.argmax(-1)


def _select(cache: Iterable[Any], tokens: Tensor | slice) -> Layers:
    return [(keys[:, :, tokens], values[:, :, tokens]) for keys, values, *_ in cache]


def _together(parts: list[Started]) -> Started:
    layers = [
        (torch.cat([k for k, _ in layer], dim=-2), torch.cat([v for _, v in layer], dim=-2))
        for layer in zip(*(part.layers for part in parts), strict=True)
    ]
    return Started(
        layers,
        torch.block_diag(*(part.sees for part in parts)),
        torch.cat([part.next_position for part in parts]),
        torch.cat([part.logits for part in parts]),
    )
