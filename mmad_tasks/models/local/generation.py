"""From the host's generation settings to `generate`, and from its tokens to replies."""

import copy
import re
from collections.abc import Mapping
from typing import Any

import torch
from lmms_eval.api.instance import GenerationResult, TokenCounts
from more_itertools import always_iterable
from transformers import GenerationConfig, StoppingCriteriaList

from mmad_tasks.errors import notice_once

DEFAULT_MAX_NEW_TOKENS = 4096  # As in the host's own transformers back end.
GREEDY = {"do_sample": False, "temperature": None, "top_p": None, "top_k": None}
KNOWN_SETTINGS = GenerationConfig().to_dict().keys()
REASONING_TAG = re.compile("think|thought|reason|answer|channel", re.IGNORECASE)


def is_token_by_token(gen_kwargs: Mapping[str, Any]) -> bool:
    """Greedy or sampled. Beam search and guidance need transformers' own loop."""
    return all(gen_kwargs.get(name) in (None, 1) for name in ("num_beams", "guidance_scale"))


def generate_arguments(gen_kwargs: Mapping[str, Any]) -> dict[str, Any]:
    """As in the host's back ends, a temperature decides whether to sample."""
    if unknown := gen_kwargs.keys() - KNOWN_SETTINGS - {"until"}:
        notice_once(f"mmad_hf ignores the generation settings {', '.join(sorted(unknown))}.")
    given = {k: v for k, v in gen_kwargs.items() if k in KNOWN_SETTINGS and v is not None}
    arguments = {"max_new_tokens": DEFAULT_MAX_NEW_TOKENS, "num_beams": 1, **given}
    if "temperature" in given:
        arguments["temperature"] = float(given["temperature"])
    samples = arguments.get("temperature", given.get("do_sample"))
    return arguments | ({"do_sample": True} if samples else GREEDY) | {"num_return_sequences": 1}


class Generator:
    """Every reply comes through `model.generate`, so the checkpoint's settings always apply."""

    def __init__(self, model: Any, tokenizer: Any) -> None:
        self.model = model
        # A tokenizer is not thread-safe, and the processor's is busy with the next prompts.
        self.tokenizer = copy.deepcopy(tokenizer)
        eos = model.generation_config.eos_token_id
        self.eos = tokenizer.eos_token_id if eos is None else eos
        self.hidden_ids = {
            token_id
            for token_id, token in tokenizer.added_tokens_decoder.items()
            if token.special and not REASONING_TAG.search(token.content)
        }

    def replies(
        self, inputs: Mapping[str, Any], gen_kwargs: Mapping[str, Any]
    ) -> list[GenerationResult]:
        """`inputs` are for `generate`, and padded on the left."""
        arguments = generate_arguments(gen_kwargs)
        stops = [stop for stop in always_iterable(gen_kwargs.get("until")) if stop]
        eos_ids = list(always_iterable(arguments.get("eos_token_id", self.eos)))
        start = inputs["input_ids"].shape[1]

        def reached_stop(ids: torch.Tensor, scores: Any, **_: Any) -> torch.Tensor:
            texts = map(self._text, ids[:, start:].tolist())
            return ids.new_tensor([_before(stops, text) != text for text in texts]).bool()

        # Padding with an end token marks the end of a reply that a stop string ended, too.
        ending = {"eos_token_id": eos_ids, "pad_token_id": eos_ids[0]}
        sequences = self.model.generate(
            **inputs,
            **arguments | ending | {"return_dict_in_generate": False, "use_cache": True},
            stopping_criteria=StoppingCriteriaList([reached_stop] if stops else []),
        )
        prompt_lengths = inputs["attention_mask"].sum(1).tolist()
        return [
            self._reply(ids, eos_ids, stops, length)
            for ids, length in zip(sequences[:, start:].tolist(), prompt_lengths, strict=True)
        ]

    def _reply(
        self, ids: list[int], eos_ids: list[int], stops: list[str], prompt_length: int
    ) -> GenerationResult:
        """The token that ends a reply is not counted, so only a cut-off one reaches the limit."""
        length = next((i for i, token in enumerate(ids) if token in eos_ids), len(ids))
        whole = self._text(ids[:length])
        text = _before(stops, whole)
        counts = TokenCounts(input_tokens=prompt_length, output_tokens=length - (text != whole))
        return GenerationResult(text, counts)

    def _text(self, ids: list[int]) -> str:
        # Not skip_special_tokens: some tokenizers count </think> as special.
        shown = [token for token in ids if token not in self.hidden_ids]
        return self.tokenizer.decode(shown, clean_up_tokenization_spaces=False)


def _before(stops: list[str], text: str) -> str:
    return text[: min((text.index(stop) for stop in stops if stop in text), default=len(text))]
