"""The class that lmms-eval calls."""

from itertools import groupby
from typing import Any

from accelerate import Accelerator
from lmms_eval.api.instance import GenerationResult, Instance
from lmms_eval.api.model import lmms
from lmms_eval.protocol import ChatMessages
from more_itertools import chunked

from mmad_tasks.errors import MMADError
from mmad_tasks.host.backend.generation import Generator
from mmad_tasks.host.backend.loading import load_model, load_processor, usable_device


class MMADHF(lmms):
    """Runs a transformers image-text model. Further arguments go to its processor."""

    is_simple = False

    def __init__(
        self,
        pretrained: str | None = None,
        revision: str = "main",
        dtype: str | None = None,
        device: str | None = None,
        device_map: str | None = None,
        attn_implementation: str | None = None,
        trust_remote_code: bool = False,
        batch_size: int | str = 1,
        max_batch_size: int | None = None,
        **processor_arguments: Any,
    ) -> None:
        super().__init__()
        if not pretrained:
            raise MMADError("mmad_hf needs a model: add --model_args pretrained=NAME.")
        self.batch_size = int(batch_size)
        self.accelerator = Accelerator()
        self._rank = self.accelerator.process_index
        self._world_size = self.accelerator.num_processes
        self.device = usable_device(device or self.accelerator.device)
        source = {"revision": str(revision), "trust_remote_code": trust_remote_code}
        self.processor = load_processor(str(pretrained), source, processor_arguments)
        self.model = load_model(
            str(pretrained),
            dtype,
            self.device,
            device_map=device_map or self.device,
            attn_implementation=attn_implementation,
            **source,
        )
        self.generator = Generator(self.model, self.processor.tokenizer)

    def generate_until(self, requests: list[Instance]) -> list[GenerationResult]:
        replies = []
        for gen_kwargs, run in groupby(requests, lambda request: request.args[2]):
            for batch in chunked(map(self._messages, run), self.batch_size):
                inputs = self.processor.apply_chat_template(
                    batch,
                    add_generation_prompt=True,
                    tokenize=True,
                    return_dict=True,
                    return_tensors="pt",
                    processor_kwargs={"padding": True, "padding_side": "left"},
                )
                replies += self.generator.replies(inputs.to(self.model.device), gen_kwargs)
        return replies

    def _messages(self, request: Instance) -> Any:
        _, doc_to_messages, _, doc_id, task, split = request.args
        messages = doc_to_messages(self.task_dict[task][split][doc_id])
        return ChatMessages(messages=messages).to_hf_messages()

    def loglikelihood(self, requests: list[Instance]) -> list[tuple[float, bool]]:
        raise MMADError("mmad_hf only generates text. Use another back end for this task.")

    def generate_until_multi_round(self, requests: list[Instance]) -> list[str]:
        raise MMADError("mmad_hf answers in one round. Use another back end for this task.")
