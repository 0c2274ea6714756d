"""The class that lmms-eval calls. It loads a model, and prepares requests one batch ahead."""

import os
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

import psutil
import torch
from accelerate import Accelerator
from lmms_eval.api.instance import GenerationResult, Instance, TokenCounts
from lmms_eval.api.model import lmms
from lmms_eval.protocol import ChatMessages
from more_itertools import take
from tqdm import tqdm

from mmad_tasks.core.request import Generation, Response
from mmad_tasks.errors import MMADError, notice_once
from mmad_tasks.models.local.answering import MAX_GROUP, Answerer, Asked
from mmad_tasks.models.local.architectures import way_of
from mmad_tasks.models.local.borrowing import lent, unwrapped
from mmad_tasks.models.local.checkpoint import find_checkpoint
from mmad_tasks.models.local.cpu import tune_for_cpu
from mmad_tasks.models.local.forked import ForkedWhole
from mmad_tasks.models.local.loading import load_model, usable_device
from mmad_tasks.models.local.processing import (
    Messages,
    configure_images,
    load_processor,
    set_thinking,
)
from mmad_tasks.workarounds.call_stack import clear_errors, host_frame

K = TypeVar("K")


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
        wanted = _wanted(batch_size)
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
        if way_of(self.model) is not ForkedWhole:
            tune_for_cpu(self.model)
        self.batch_size = wanted or _fitting(self.model, max_batch_size)
        self._cache_gib = cache_gib
        self._start()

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
        self.batch_size = _wanted(batch_size) or _fitting(self.model, None)
        self.device, self._cache_gib = torch.device("cpu"), cache_gib
        self._start()
        return self

    def responses(
        self,
        take_next: Callable[[], list[K]],
        read: Callable[[K], tuple[Messages, Generation, int]],
    ) -> Iterator[dict[K, Response]]:
        """Each batch's responses, until `take_next` gives nothing and all is answered.

        `take_next` runs on the caller's thread. `read` runs on another, while the model works, and
        gives a request's messages in the host's form, its settings and its reasoning limit.
        """
        if self._is_borrowed:
            self._start()  # It may have been trained or moved since.

        def prepare(key: K) -> Asked:
            messages, generation, reasoning_limit = read(key)
            messages = ChatMessages(messages=messages).to_hf_messages()
            return self.answerer.prepare(Asked(key, messages, generation, reasoning_limit))

        ahead: deque[Future[list[Asked]]] = deque()
        with ThreadPoolExecutor(1) as thread:
            while True:
                while len(ahead) < 2 and (keys := take_next()):
                    ahead.append(thread.submit(list, map(prepare, keys)))
                if not ahead:
                    return
                requests = ahead.popleft().result()
                while requests:
                    with lent(self.model) if self._is_borrowed else torch.inference_mode():
                        responses = self.answerer.answer_some(requests, self.batch_size)
                    self.batch_size = min(self.batch_size, self.answerer.most_groups)
                    requests = [asked for asked in requests if asked.key not in responses]
                    yield responses

    @clear_errors()
    def generate_until(self, requests: list[Instance]) -> list[GenerationResult]:
        """For the host's own tasks."""

        def read(number: int) -> tuple[Messages, Generation, int]:
            _, doc_to_messages, gen_kwargs, doc_id, task, split = requests[number].args
            return doc_to_messages(self.task_dict[task][split][doc_id]), gen_kwargs, 0

        numbers, results = iter(range(len(requests))), {}
        with tqdm(desc="mmad_hf", total=len(requests), leave=False, disable=self.rank > 0) as bar:
            for batch in self.responses(lambda: take(self.batch_size * MAX_GROUP, numbers), read):
                bar.update(len(batch))
                for number, x in batch.items():
                    counts = TokenCounts(x.input_tokens, x.output_tokens)
                    results[number] = GenerationResult(x.reply, counts)
        return [results[number] for number in range(len(requests))]

    @clear_errors()
    def loglikelihood(self, requests: list[Instance]) -> list[tuple[float, bool]]:
        raise MMADError("mmad_hf only generates text. Use another back end for this task.")

    @clear_errors()
    def generate_until_multi_round(self, requests: list[Instance]) -> list[str]:
        raise MMADError("mmad_hf answers in one round. Use another back end for this task.")

    def clean(self) -> None:
        """The host frees the model before scoring. An object of the caller's stays usable."""
        if self._is_the_hosts:
            del self.answerer
            super().clean()
        else:
            self._start()

    def _start(self) -> None:
        """With nothing remembered of earlier requests."""
        if self.model.device.type != "meta":  # As it is where device_map offloaded the weights.
            self.device = self.model.device
        self.answerer = Answerer(self.model, self.processor, self.device, self._cache_gib)


def _wanted(batch_size: int | str) -> int | None:
    if str(batch_size).partition(":")[0] == "auto":
        return None
    if not str(batch_size).isdecimal() or int(batch_size) < 1:
        raise MMADError(f"mmad_hf needs a --batch_size of 1 or more, or auto, not {batch_size}.")
    return int(batch_size)


def _fitting(model: Any, most: int | None) -> int:
    """A GPU says when a batch is too large, which is then halved. On a CPU the system would kill
    the process instead, so there must be room for the weights a second time.
    """
    if model.device.type != "cpu":
        return most or 16
    has_room = psutil.virtual_memory().available > model.get_memory_footprint() + 2**32
    return min(4, most or 4) if has_room else 1


def _check_switches(**switches: object) -> None:
    for name, value in switches.items():
        if isinstance(value, str):  # Even "no" would count as true.
            raise MMADError(f"{name} must be True or False, not {value}.")


def _place() -> tuple[int, int]:
    """Not an accelerator's numbers, which are 0 and 1 in every process launched without a GPU."""
    return int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
