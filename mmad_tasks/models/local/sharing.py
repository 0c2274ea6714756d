"""What the two ways of sharing have in common: the remembered stems, and the loop of `generate`."""

from abc import ABC, abstractmethod
from functools import partial
from typing import Any, Protocol

import torch
from cachetools import LRUCache
from more_itertools import longest_common_prefix
from torch import Tensor
from torch.utils._pytree import tree_leaves

from mmad_tasks.models.local import versions
from mmad_tasks.models.local.pieces import SplitPrompt, Stem, Tokens, remember

Group = list[SplitPrompt]  # Prompts with one stem.


class Writing(Protocol):
    """The replies of a batch that have not ended."""

    def keep(self, rows: Tensor) -> None:
        """Drop the replies for which `rows` is false."""

    def step(self, tokens: Tensor) -> Tensor:
        """Add a token to each reply, and return the logits of the next."""


class Sharing(ABC):
    def __init__(self, model: Any, device: torch.device, max_bytes: float) -> None:
        self.model, self.device = model, device
        self.stems: LRUCache = LRUCache(max_bytes, getsizeof=lambda kept: _bytes(kept[0]))
        self._cache_argument = versions.cache_argument(model)

    @abstractmethod
    def start(self, groups: list[Group]) -> tuple[Writing, Tensor]:
        """Read the prompts. The logits are those of each reply's first token."""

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

    def logits(self, cache: Any, **inputs: Any) -> Tensor:
        """A forward pass, which adds to the cache."""
        inputs = {k: x.to(self.device) if torch.is_tensor(x) else x for k, x in inputs.items()}
        return self.model(**inputs, **{self._cache_argument: cache}, use_cache=True).logits

    def recall(self, stem: Stem) -> tuple[int, Any, int]:
        """How many pieces have been read before, with the cache and the position after them."""
        # Every look-up counts as a use, which keeps a reference for as long as it recurs.
        found = [(n, self.stems.get(_key(stem[:n]))) for n in range(len(stem), 0, -1)]
        return next(((n, kept[0], kept[1]) for n, kept in found if kept), (0, None, 0))

    def keep(self, stem: Stem, cache: Any, position: int) -> None:
        remember(self.stems, _key(stem), (cache, position))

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
        writing, logits = self.start(groups)
        logits = logits.to(input_ids.device, torch.float32)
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
                live = live[goes_on]
                writing.keep(goes_on)
            logits[live] = writing.step(tokens[live]).to(logits)


def likely_again(stem: Stem, known: int) -> list[int]:
    """The lengths of the beginnings to keep: the opening text, that and the first image, and the
    whole stem, which another task or an image's next question may need.
    """
    return sorted(n for n in {1, 2, len(stem)} if known < n <= len(stem))


def opening_and_tails(group: Group) -> tuple[Tokens, list[Tokens]]:
    """Tails open alike, too. Each keeps at least its last token, whose logits we need."""
    opening = tuple(longest_common_prefix(prompt.tail[:-1] for prompt in group))
    return opening, [prompt.tail[len(opening) :] for prompt in group]


def _key(stem: Stem) -> tuple[object, ...]:
    """Not the pieces themselves, which would keep their images in memory."""
    return tuple((piece.ids, piece.image_id) for piece in stem)


def _bytes(cache: Any) -> int:
    values = tree_leaves([vars(layer) for layer in cache.layers])
    return sum(x.untyped_storage().nbytes() for x in values if torch.is_tensor(x))


def _choose(scores: Tensor, sample: bool) -> Tensor:
    return torch.multinomial(scores.softmax(-1), 1)[:, 0] if sample else scores.argmax(-1)
