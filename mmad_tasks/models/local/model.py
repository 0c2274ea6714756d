"""The class that lmms-eval calls. It sorts requests into batches, prepared one ahead."""

import os
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby
from typing import Any

import torch
from accelerate import Accelerator
from lmms_eval.api.instance import GenerationResult, Instance
from lmms_eval.api.model import lmms
from lmms_eval.protocol import ChatMessages
from more_itertools import chunked, flatten
from tqdm import tqdm

from mmad_tasks.errors import MMADError, notice_once
from mmad_tasks.models.local.borrowing import lent, unwrapped
from mmad_tasks.models.local.checkpoint import find_checkpoint
from mmad_tasks.models.local.cpu import tune_for_cpu
from mmad_tasks.models.local.generation import Generator, is_token_by_token
from mmad_tasks.models.local.loading import load_model, usable_device
from mmad_tasks.models.local.pieces import Messages, Prompt, Splitter
from mmad_tasks.models.local.processing import configure_images, load_processor, set_thinking
from mmad_tasks.models.local.sharing import MAX_GROUP, Sharing, obstacle
from mmad_tasks.models.local.vision import bytes_per_image_token
from mmad_tasks.workarounds.call_stack import clear_errors, host_frame

Asked = tuple[Messages, dict[str, Any]]  # In the host's form, with its generation settings.
Batch = tuple[dict[str, Any], dict[str, Any]]  # Inputs of `generate`, and the host's settings.


class MMADHF(lmms):
    """Runs a transformers image-text model. Further arguments go to its image processor."""

    is_simple = False
    _is_borrowed = _is_the_hosts = False

    @clear_errors()
    def __init__(
        self,
        pretrained: str | None = None,
        revision: str = "main",
        dtype: str | None = None,
        device: str | None = None,
        device_map: str | None = None,
        attn_implementation: str | None = None,
        trust_remote_code: bool = False,
        cache_gib: float = 2,
        peft: str | None = None,
        processor: str | None = None,
        enable_thinking: bool | None = None,
        load_in_4bit: bool = False,
        load_in_8bit: bool = False,
        batch_size: int | str = 1,
        max_batch_size: int | None = None,  # The host passes it; it only bounds "auto".
        **processor_arguments: Any,
    ) -> None:
        super().__init__()
        if not pretrained:
            raise MMADError("mmad_hf needs a model: add --model_args pretrained=NAME.")
        if isinstance(cache_gib, str) or not cache_gib >= 0:
            raise MMADError(f"cache_gib must be a number of GiB, 0 or more, not {cache_gib}.")
        _check_switches(
            trust_remote_code=trust_remote_code,
            enable_thinking=enable_thinking,
            load_in_4bit=load_in_4bit,
            load_in_8bit=load_in_8bit,
        )
        if load_in_4bit and load_in_8bit:
            raise MMADError("Give load_in_4bit or load_in_8bit, not both.")
        self.batch_size = _checked(batch_size)
        self._is_the_hosts = host_frame("simple_evaluate") is not None

        self.accelerator = Accelerator()
        self._rank, self._world_size = _place()
        if self._world_size > 1 and (device or device_map):
            notice_once("mmad_hf ignores device and device_map: each process has its own device.")
            device = device_map = None
        self.device = usable_device(self.accelerator.device if device is None else device)

        self.checkpoint = find_checkpoint(pretrained, revision, peft, processor)
        self.processor = load_processor(self.checkpoint, trust_remote_code)
        if processor_arguments:
            configure_images(self.processor, processor_arguments)
        if enable_thinking is not None:
            set_thinking(self.processor, bool(enable_thinking))
        self.model = load_model(
            self.checkpoint,
            dtype,
            self.device,
            bits=4 if load_in_4bit else 8 if load_in_8bit else 0,
            device_map=device_map or self.device,
            attn_implementation=attn_implementation,
            trust_remote_code=trust_remote_code,
        )
        if self.model.device.type != "meta":  # As it is where device_map offloaded the weights.
            self.device = self.model.device
        self._cache_gib = cache_gib
        self._start()
        if self.splitter:
            tune_for_cpu(self.model)

    @classmethod
    def from_loaded(
        cls, model: Any, processor: Any, batch_size: int | str = 1, cache_gib: float = 2
    ) -> "MMADHF":
        """For a transformers or PEFT model in memory, which is left as it was."""
        if not hasattr(processor, "image_processor") or not processor.chat_template:
            raise MMADError("A model in memory needs its processor, with a chat template.")
        self = cls.__new__(cls)
        lmms.__init__(self)
        self._rank, self._world_size = _place()
        self.model, self.processor, self._is_borrowed = unwrapped(model), processor, True
        self.batch_size, self._cache_gib = _checked(batch_size), cache_gib
        self._start()
        return self

    def _start(self) -> None:
        """With nothing remembered of earlier requests."""
        if self._is_borrowed:
            self.device = (
                torch.device("cpu") if self.model.device.type == "meta" else self.model.device
            )
        self.generator = Generator(self.model, self.processor.tokenizer)
        self.splitter: Splitter | None = None
        half = self._cache_gib * 2**30 / 2
        self.sharing = Sharing(self.model, self.device, half)
        if reason := obstacle(self.model):
            notice_once(f"mmad_hf computes each question in full, which is slower: {reason}.")
        else:
            self.splitter = Splitter(self.processor, half / bytes_per_image_token(self.model))

    def replies(self, asked: Iterable[Asked]) -> Iterator[list[GenerationResult]]:
        """Each batch's replies, in the order of the requests, which are read one batch ahead."""
        if self._is_borrowed:
            self._start()  # It may have been trained or moved since.
        for inputs, gen_kwargs in _one_ahead(self._batches(asked)):
            with lent(self.model) if self._is_borrowed else torch.inference_mode():
                replies = self.generator.replies(inputs, gen_kwargs)
            yield replies

    def generate_until(self, requests: list[Instance]) -> list[GenerationResult]:
        """For the host's own tasks."""
        asked = (
            (doc_to_messages(self.task_dict[task][split][doc_id]), gen_kwargs)
            for _, doc_to_messages, gen_kwargs, doc_id, task, split in (x.args for x in requests)
        )
        replies = flatten(self.replies(asked))
        return list(tqdm(replies, "mmad_hf", len(requests), leave=False, disable=self.rank > 0))

    @clear_errors()
    def loglikelihood(self, requests: list[Instance]) -> list[tuple[float, bool]]:
        raise MMADError("mmad_hf only generates text. Use another back end for this task.")

    @clear_errors()
    def generate_until_multi_round(self, requests: list[Instance]) -> list[str]:
        raise MMADError("mmad_hf answers in one round. Use another back end for this task.")

    def clean(self) -> None:
        """The host frees the model before scoring. An object of the caller's stays usable."""
        if self._is_the_hosts:
            del self.generator, self.sharing, self.splitter
            super().clean()
        else:
            self._start()

    def _batches(self, asked: Iterable[Asked]) -> Iterator[Batch]:
        """Only neighbours are batched, so replies come in the order of the requests."""
        for gen_kwargs, run in groupby(asked, lambda request: request[1]):
            prompts = (self._prompt(*request) for request in run)
            for shares, alike in groupby(prompts, lambda prompt: isinstance(prompt, Prompt)):
                for inputs in self._shared(alike) if shares else self._plain(alike):
                    yield inputs, gen_kwargs

    def _prompt(self, messages: Messages, gen_kwargs: dict[str, Any]) -> Any:
        """A `Prompt` if the request can share, or else its messages."""
        messages = ChatMessages(messages=messages).to_hf_messages()
        if self.splitter and is_token_by_token(gen_kwargs):
            return self.splitter.split(messages) or messages
        return messages

    def _shared(self, prompts: Iterable[Prompt]) -> Iterator[dict[str, Any]]:
        by_stem = groupby(prompts, lambda prompt: prompt.stem)
        groups = (group for _, alike in by_stem for group in chunked(alike, MAX_GROUP))
        return map(self.sharing.inputs, chunked(groups, self.batch_size))

    def _plain(self, conversations: Iterable[Messages]) -> Iterator[dict[str, Any]]:
        for batch in chunked(conversations, self.batch_size):
            yield self.processor.apply_chat_template(
                batch,
                add_generation_prompt=True,
                tokenize=True,
                return_dict=True,
                return_tensors="pt",
                processor_kwargs={"padding": len(batch) > 1, "padding_side": "left"},
            ).to(self.device, self.model.dtype)


def _checked(batch_size: int | str) -> int:
    if not str(batch_size).isdecimal() or int(batch_size) < 1:
        raise MMADError(f"mmad_hf needs a --batch_size of 1 or more, not {batch_size}.")
    return int(batch_size)


def _check_switches(**switches: object) -> None:
    for name, value in switches.items():
        if isinstance(value, str):  # Even "no" would count as true.
            raise MMADError(f"{name} must be True or False, not {value}.")


def _place() -> tuple[int, int]:
    """Not an accelerator's numbers, which are 0 and 1 in every process launched without a GPU."""
    return int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))


def _one_ahead(batches: Iterator[Batch]) -> Iterator[Batch]:
    """Read and prepare the next batch's images while the model works on this one."""
    with ThreadPoolExecutor(1) as thread:
        coming = thread.submit(next, batches, None)
        while batch := coming.result():
            coming = thread.submit(next, batches, None)
            yield batch
