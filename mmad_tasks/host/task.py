"""The class behind every task file. It shows a Plan to lmms-eval and scores the replies."""

import copy
import os
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import datasets
from lmms_eval.api.instance import Instance
from lmms_eval.api.task import ConfigurableTask
from lmms_eval.utils import load_yaml_config
from PIL import Image

from mmad_tasks.boxes.formats import FORMATS
from mmad_tasks.boxes.families import Family
from mmad_tasks.questions.wording import Picture, Prompt
from mmad_tasks.questions.question import Question
from mmad_tasks.core.run import Model, Record, Run, RunInfo, score
from mmad_tasks.runs.summary import run_metrics
from mmad_tasks.evaluation.picture_cache import PictureCache
from mmad_tasks.evaluation.plan import Plan
from mmad_tasks.dataset.settings import read_settings
from mmad_tasks.dataset.task_files import TEMPLATE, parse_protocol
from mmad_tasks.errors import MMADError
from mmad_tasks.host import seam
from mmad_tasks.workarounds.call_stack import clear_errors
from mmad_tasks.workarounds.encoded_images import saving_quickly

Doc = dict[str, Any]


class MMADTask(ConfigurableTask):
    """A document is a place in the plan's items, so the host never holds or copies an image."""

    @clear_errors()
    def __init__(self, config: dict[str, Any]) -> None:
        if "task" not in config:
            raise MMADError(
                "Give an MMAD task its own file, and run it with --include_path DIR --tasks NAME."
            )
        seam.install()
        # A user's task file cannot know where the template is installed, so it is applied here.
        template = load_yaml_config(str(TEMPLATE))
        merged = {
            name: template[name] | config.get(name, {})
            for name in ("generation_kwargs", "metadata")
        }
        config = template | config | merged | {"metric_list": []}
        del config["class"]

        protocol = parse_protocol(config["task"], config.pop("protocol", None))
        self.plan = Plan(protocol, read_settings())
        self.pictures = PictureCache(self.plan)
        self.family: Family | None = None
        self.selected = range(0)  # What --limit and --offset leave, for all ranks together.
        self.records: list[Record] = []
        self.info = RunInfo(
            task=config["task"],
            signature="",
            protocol=protocol,
            data_sha256=self.plan.hashes["data"],
            settings=self.plan.variables(),
            model=Model(name=""),
            interleaved=False,
        )
        super().__init__(config=config)
        self._sign(None if protocol.asks == "questions" else self.plan.settings.box_format)

    def start(self, model: Model, family: Family | None, **facts: Any) -> None:
        """Learn who will answer. `facts` are further fields of RunInfo."""
        self.info = replace(self.info, model=model, **facts)
        if self.plan.protocol.asks == "questions":
            return
        box_format = self.plan.settings.box_format
        if box_format == "auto" and family:
            box_format = family.box_format
        elif box_format == "auto" and self.plan.protocol.dataset == "probe":
            box_format = "pixels"  # Any will do: the probe tries them all.
        elif box_format == "auto":
            raise MMADError(
                f"The box format of the model {model.name!r} is not known, and a wrong one gives a "
                f"plausible low score. Set MMAD_BOX_FORMAT to one of {', '.join(FORMATS)}. To find "
                "out which, run the model with --tasks mmad_bbox_probe."
            )
        self.family = family and family.speaking(box_format)
        self._sign(box_format)

    def _sign(self, box_format: str | None) -> None:
        signature = self.plan.signature(self.config.task, self.VERSION, box_format)
        if (encoding := os.environ.get("LMMS_IMAGE_ENCODE_FORMAT", "PNG").upper()) != "PNG":
            signature += f"|encode:{encoding}{os.environ.get('LMMS_IMAGE_JPEG_QUALITY', '')}"
        self.info = replace(self.info, signature=signature, box_format=box_format)
        # The host's --use_cache key covers the config, but neither images nor the environment.
        self.config.lmms_eval_specific_kwargs = {"signature": signature, **self.info.settings}

    def download(self, dataset_kwargs: Any = None) -> None:
        docs = [{"index": n, "key": item.image} for n, item in enumerate(self.plan.items)]
        self.dataset = datasets.DatasetDict(test=datasets.Dataset.from_list(docs))
        self.dataset_no_image = {"test": docs}  # The host walks these twice; a list is quicker.

    def build_all_requests(self, *, limit: int | None = None, offset: int = 0, **rest: Any) -> None:
        if not self.info.model.backend:
            raise MMADError(
                "Run MMAD tasks with simple_evaluate, or call lmms_eval.evaluator.evaluate through "
                "its module after the tasks are loaded."
            )
        self.selected = range(len(self.plan.items))[offset:][:limit]
        if not self.selected:
            raise MMADError(
                f"--limit and --offset leave none of the {len(self.plan.items):,} requests of "
                f"{self.info.task}. Change or remove them."
            )
        self.info = replace(self.info, limit=limit, offset=offset)
        self.plan.require([self.plan.items[index] for index in self.selected])
        # The host's request cache is keyed by the task's name alone, so it would serve old prompts.
        super().build_all_requests(limit=limit, offset=offset, **rest | {"cache_requests": False})
        self._dealt = {request.doc_id: request for request in self.instances}

    def construct_requests(self, doc_id: int, ctx: str, **kwargs: Any) -> Instance:
        settings = copy.deepcopy(self.config.generation_kwargs)  # Back ends change it.
        if settings["temperature"] == 0:
            # The host makes it 0.0, and a float keeps OpenAI's client from its quick JSON encoder.
            settings["temperature"] = 0
        middle = (
            (self.doc_to_messages, settings)
            if self.info.interleaved
            else (settings, self.doc_to_visual)
        )
        arguments = (ctx, *middle, doc_id, self.config.task, "test")
        return Instance("generate_until", arguments, idx=0, **kwargs)

    def request(self, index: int) -> Instance:
        """Any item's request, also one that the host dealt to another rank."""
        if index in self._dealt:
            return self._dealt[index]
        metadata = {"task": self.config.task, "doc_id": index, "repeats": 1, "split": "test"}
        return self.construct_requests(index, self.doc_to_text({"index": index}), metadata=metadata)

    def doc_to_messages(self, doc: Doc) -> list[dict[str, Any]]:
        content = [
            {"type": "text", "text": part}
            if isinstance(part, str)
            else {"type": "image", "url": self._image(part)}
            for part in self._prompt(doc, interleaved=True)
        ]
        return [{"role": "user", "content": content}]

    def doc_to_visual(self, doc: Doc) -> list[Image.Image]:
        return [self._image(part) for part in self._prompt(doc) if isinstance(part, Picture)]

    def doc_to_text(self, doc: Doc) -> str:
        """The prompt's text. For a chat back end, the host only logs it."""
        parts = self._prompt(doc, self.info.interleaved)
        return "".join(part for part in parts if isinstance(part, str))

    def doc_to_target(self, doc: Doc) -> str:
        item = self.plan.items[doc["index"]]
        return item.answer if isinstance(item, Question) else str(list(map(list, item.true_boxes)))

    def process_results(self, doc: Doc, results: list[str | None]) -> dict[str, Any]:
        reply, item = results[0], self.plan.items[doc["index"]]
        text = None if reply is None else str(reply)
        record = score(item, text, getattr(reply, "cut_off", False), self.info.box_format)
        return {self.headline: (doc["index"], record)}

    def aggregation(self) -> dict[str, Callable[[list[Any]], float]]:
        return {self.headline: self._aggregate}

    def higher_is_better(self) -> dict[str, bool]:
        return {self.headline: True}

    @property
    def headline(self) -> str:
        """The one metric that passes through the host. The seam adds the rest from the records."""
        if self.plan.protocol.asks == "questions":
            return "accuracy"
        return "best_fit" if self.plan.protocol.dataset == "probe" else "mask_iou"

    def _aggregate(self, numbered: list[tuple[int, Record]]) -> float:
        self.records = [record for _, record in sorted(numbered, key=lambda pair: pair[0])]
        self.scores = run_metrics(Run(self.info, self.records))
        return self.scores[self.headline]

    def _prompt(self, doc: Doc, interleaved: bool = False) -> Prompt:
        return self.plan.prompt(self.plan.items[doc["index"]], interleaved, self.family)

    def _image(self, picture: Picture) -> Image.Image:
        prepared = self.pictures.get(picture)
        prepared.image.info["mmad_id"] = f"{self.info.signature}|{picture.view}|{picture.key}"
        return saving_quickly(prepared.image, lambda: self.pictures.png(prepared))
