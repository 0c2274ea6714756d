"""Sorts requests into batches that fit in memory, and answers each by sharing if it can."""

import copy
import sys
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import torch
from accelerate.utils.memory import should_reduce_batch_size
from more_itertools import flatten, map_reduce
from torch.nn.attention import SDPBackend, sdpa_kernel

from mmad_tasks.core.request import Generation, Response
from mmad_tasks.errors import MMADError, log, notice_once
from mmad_tasks.models.local import architectures, versions
from mmad_tasks.models.local.checkpoint import first_line
from mmad_tasks.models.local.generation import Generator, is_token_by_token
from mmad_tasks.models.local.pieces import SplitPrompt
from mmad_tasks.models.local.processing import Messages, whole_inputs
from mmad_tasks.models.local.sharing import Sharing

# Masked attention costs as much as any other, so a group's cost grows with the square of its size.
MAX_GROUP = 16
# Not cuDNN, which builds a plan for each new shape. Ours change with every group and token.
_CUDA_KERNELS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


@dataclass(eq=False)
class Asked:
    key: Any  # By this the caller knows its request.
    messages: Messages
    generation: Generation
    reasoning_limit: int = 0
    prompt: SplitPrompt | None = None  # Set if the request can share.


Batch = list[list[Asked]]  # Groups with one stem each, or on the plain path one request each.


class Answerer:
    def __init__(self, model: Any, processor: Any, device: torch.device, cache_gib: float) -> None:
        self.model, self.device = model, device
        self.most_groups, self.group_size = sys.maxsize, MAX_GROUP  # Until memory runs out.
        # A tokenizer is not thread-safe, and the splitter's is busy with the next prompts.
        self.processor = copy.deepcopy(processor)
        self.generator = Generator(model, self.processor.tokenizer)
        self.mark = versions.placeholder(processor)
        self.sharing: Sharing | None = None
        self._checked: set[object] = set()
        if reason := architectures.obstacle(model):
            self._stop_sharing(reason)
        else:
            half = cache_gib * 2**30 / 2
            self.sharing = architectures.way_of(model)(model, device, half)
            self.splitter = architectures.splitter_for(model, processor, half)

    def prepare(self, asked: Asked) -> Asked:
        """The work that needs no model. One other thread may do it while the model runs."""
        texts = (part.get("text", "") for turn in asked.messages for part in turn["content"])
        if self.mark and any(self.mark in text for text in texts):
            raise MMADError(
                f"A prompt's text has {self.mark}, which this model takes for an image. Remove "
                "it: in a template, {{ query }} and {{ references }} place the images."
            )
        if self.sharing and is_token_by_token(asked.generation):
            asked.prompt = self.splitter.split(asked.messages)
        return asked

    def answer_some(self, requests: list[Asked], batch_size: int) -> dict[Any, Response]:
        """The responses to the first request and to those in its batch, by their keys."""
        while True:
            batch = self._groups(requests)[: min(batch_size, self.most_groups)]
            if responses := self._try(batch):
                return {x.key: y for x, y in zip(flatten(batch), responses, strict=True)}
            if responses is None:
                self._make_room(batch)

    def _groups(self, requests: list[Asked]) -> Batch:
        def kind(asked: Asked) -> object:
            return asked.generation, asked.reasoning_limit, bool(self.sharing and asked.prompt)

        alike = [asked for asked in requests if kind(asked) == kind(requests[0])]
        groups = map_reduce(alike, lambda x: x.prompt.stem if self.sharing and x.prompt else x)
        return [group[: self.group_size] for group in groups.values()]

    def _try(self, batch: Batch) -> list[Response] | None:
        """None if memory ran out, and empty if sharing has stopped."""
        first = batch[0][0]
        try:
            with sdpa_kernel(_CUDA_KERNELS) if self.device.type == "cuda" else nullcontext():
                if not (self.sharing and first.prompt):
                    inputs = self._plain(list(flatten(batch)))
                elif self._may_share(self.sharing, batch):
                    inputs = self.sharing.inputs(_prompts(batch))
                else:
                    return []
                return self.generator.responses(inputs, first.generation, first.reasoning_limit)
        except RuntimeError as error:
            if not _is_out_of_memory(error):
                raise
        return None

    def _plain(self, requests: list[Asked]) -> dict[str, Any]:
        inputs = whole_inputs(self.processor, [asked.messages for asked in requests])
        return inputs.to(self.device, self.model.dtype)

    def _may_share(self, sharing: Sharing, batch: Batch) -> bool:
        """Several faults of sharing are silent, so an untested model's first batch is checked."""
        ordered = sorted(flatten(batch), key=lambda x: len(x.prompt.ids) if x.prompt else 0)
        sample = [[asked] for asked in dict.fromkeys([ordered[0], ordered[-1]])]
        if architectures.is_tested(self.model) or len(sample) in self._checked:
            return True
        plain = [self._plain(group) for group in sample]
        try:
            agrees = architectures.agrees(self.model, sharing.inputs(_prompts(sample)), plain)
            reason = "sharing changes this model's logits"
        except Exception as error:  # An unknown model can object in any way.
            if _is_out_of_memory(error):
                raise
            agrees, reason = False, f"sharing fails for this model ({first_line(error)})"
        self._checked.add(len(sample))
        if not agrees:
            self._stop_sharing(reason)
        return agrees

    def _stop_sharing(self, reason: str) -> None:
        self.sharing = None
        notice_once(f"mmad_hf computes each question in full, which is slower: {reason}.")

    def _make_room(self, batch: Batch) -> None:
        if len(batch) > 1:
            self.most_groups = len(batch) // 2
            log.warning("Memory ran out, so mmad_hf goes on with batches of %d.", self.most_groups)
        elif len(batch[0]) > 1:
            self.group_size = len(batch[0]) // 2
        elif self.sharing and self.sharing.stems.maxsize:
            self.sharing = type(self.sharing)(self.model, self.device, 0)
        else:
            raise MMADError(
                "Memory ran out on a single request. Lower MMAD_MAX_PIXELS, or add cache_gib=0, "
                "load_in_4bit=True or device_map=auto to --model_args."
            )
        torch.cuda.empty_cache()


def _prompts(batch: Batch) -> list[list[SplitPrompt]]:
    return [[asked.prompt for asked in group if asked.prompt] for group in batch]


def _is_out_of_memory(error: Exception) -> bool:
    is_mps = "MPS backend out of memory" in str(error)
    return isinstance(error, torch.OutOfMemoryError) or is_mps or should_reduce_batch_size(error)
