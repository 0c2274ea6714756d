"""From the host's generation settings to `generate`, and from its tokens to replies."""

import re
from collections.abc import Mapping
from itertools import takewhile
from typing import Any

import torch
from more_itertools import always_iterable
from transformers import GenerationConfig, StoppingCriteriaList

from mmad_tasks.core.reply_text import has_reasoning, without_reasoning
from mmad_tasks.core.request import Response
from mmad_tasks.errors import notice_once

DEFAULT_MAX_NEW_TOKENS = 4096  # As in the host's own transformers back end.
GREEDY = {"do_sample": False, "temperature": None, "top_p": None, "top_k": None}
KNOWN_SETTINGS = GenerationConfig().to_dict().keys()
REASONING_TAG = re.compile("think|thought|reason|answer|channel", re.IGNORECASE)
_PROMPT_END = 24  # Enough tokens for any tag that opens reasoning.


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
        self.model, self.tokenizer = model, tokenizer
        eos = model.generation_config.eos_token_id
        self.eos = tokenizer.eos_token_id if eos is None else eos
        self.hidden_ids = {
            token_id
            for token_id, token in tokenizer.added_tokens_decoder.items()
            if token.special and not REASONING_TAG.search(token.content)
        }

    def responses(
        self, inputs: Mapping[str, Any], gen_kwargs: Mapping[str, Any], reasoning_limit: int = 0
    ) -> list[Response]:
        """`inputs` are for `generate`, and padded on the left."""
        arguments = generate_arguments(gen_kwargs)
        stops = [stop for stop in always_iterable(gen_kwargs.get("until")) if stop]
        eos_ids = list(always_iterable(arguments.get("eos_token_id", self.eos)))
        start, limit = inputs["input_ids"].shape[1], arguments["max_new_tokens"]
        longer = max(limit, reasoning_limit)
        recent = 8 + max((len(stop.encode()) for stop in stops), default=0)

        def limit_of(row: list[int]) -> int:
            reasons = self._opens_reasoning(row[:start]) or has_reasoning(
                self._text(row[start : start + limit])
            )
            return longer if reasons else limit

        def ends(ids: torch.Tensor, scores: Any, **_: Any) -> torch.Tensor:
            ended = torch.zeros_like(ids[:, 0], dtype=torch.bool)
            if stops:
                texts = map(self._text, ids[:, start:][:, -recent:].tolist())
                ended |= ended.new_tensor([_before(stops, text) != text for text in texts])
            if ids.shape[1] - start == limit:
                ended |= ended.new_tensor([limit_of(row) == limit for row in ids.tolist()])
            return ended

        def response(row: list[int], prompt_length: int) -> Response:
            """The token that ends a reply is not counted, so only a cut-off one reaches a limit."""
            ids = list(takewhile(lambda token: token not in eos_ids, row[start:]))
            whole = self._text(ids)
            text = _before(stops, whole)
            length = len(ids) - (text != whole)
            cut_off = length >= limit_of(row)
            if cut_off and self._opens_reasoning(row[:start]) and not has_reasoning(text):
                text = f"<think>{text}"  # Or unfinished reasoning would be read as an answer.
            return Response(
                reply=text, cut_off=cut_off, input_tokens=prompt_length, output_tokens=length
            )

        # Padding with an end token marks the end of a reply that `ends` ended, too.
        ending = {"eos_token_id": eos_ids, "pad_token_id": eos_ids[0], "max_new_tokens": longer}
        sequences = self.model.generate(
            **inputs,
            **arguments | ending | {"return_dict_in_generate": False, "use_cache": True},
            stopping_criteria=StoppingCriteriaList([ends]),
        )
        return list(map(response, sequences.tolist(), inputs["attention_mask"].sum(1).tolist()))

    def _opens_reasoning(self, prompt: list[int]) -> bool:
        """Whether a prompt ends with an opening tag. One that the user's text mentions is none."""
        tag = re.split(r"(?=[<\[◁])", self._text(prompt[-_PROMPT_END:]).rstrip())[-1]
        return without_reasoning(tag)[1] and not without_reasoning(tag[:-1])[1]

    def _text(self, ids: list[int]) -> str:
        # Not skip_special_tokens: some tokenizers count </think> as special.
        shown = [token for token in ids if token not in self.hidden_ids]
        return self.tokenizer.decode(shown, clean_up_tokenization_spaces=False)


def _before(stops: list[str], text: str) -> str:
    return text[: min((text.index(stop) for stop in stops if stop in text), default=len(text))]
