"""The class behind every task file. It shows a plan to lmms-eval, and later its run's results."""

from typing import Any

import datasets
from lmms_eval import utils
from lmms_eval.api.instance import Instance
from lmms_eval.api.task import ConfigurableTask

from mmad_tasks.core.identity import Model
from mmad_tasks.core.request import DEFAULT_GENERATION
from mmad_tasks.core.settings import read_settings
from mmad_tasks.errors import MMADError
from mmad_tasks.evaluation.plan import Plan
from mmad_tasks.evaluation.saved_replies import Storage
from mmad_tasks.evaluation.task_files import TEMPLATE, check_keys, parse_protocol
from mmad_tasks.runs.run import Run
from mmad_tasks.workarounds.call_stack import clear_errors
from mmad_tasks.workarounds.internals import check_host

Doc = dict[str, Any]


class MMADTask(ConfigurableTask):
    """A document is a place in the plan's items, so the host never holds or copies an image."""

    @clear_errors()
    def __init__(self, config: dict[str, Any]) -> None:
        if "task" not in config:
            raise MMADError(
                "Give an MMAD task its own file, and run it with --include_path DIR --tasks NAME."
            )
        check_host()
        # Only now, since these import what has just been checked.
        from mmad_tasks.host.evaluation import evaluate_ours
        from mmad_tasks.workarounds.evaluate_hook import install

        install(MMADTask, evaluate_ours)

        # A user's task file cannot know where the template is installed, so it is applied here.
        template = utils.load_yaml_config(str(TEMPLATE))
        template["generation_kwargs"] = DEFAULT_GENERATION
        check_keys(config, template)
        merged = {
            name: template[name] | (config.get(name) or {})
            for name in ("generation_kwargs", "metadata")
        }
        self.given = set(config.get("generation_kwargs") or {})  # Those that are no defaults.
        config = template | config | merged | {"metric_list": []}
        del config["class"]

        protocol = parse_protocol(config["task"], config.pop("protocol", None))
        self.plan = Plan(protocol, read_settings())
        self.selection: dict[str, Any] | None = None  # Its limit and offset, once it is evaluated.
        self.run: Run | None = None
        self.caller: tuple[Model, Storage] | None = None  # What `mmad_tasks.evaluate` was told.
        super().__init__(config=config)

    def set_config(self, key: str, value: Any, update: bool = False) -> None:
        """The host applies --gen_kwargs through this."""
        if key == "generation_kwargs":
            self.given |= set(value)
        super().set_config(key, value, update)

    @property
    def generation(self) -> dict[str, Any]:
        generation = dict(self.config.generation_kwargs)
        if "max_new_tokens" in self.given and "reasoning_limit" not in self.given:
            generation.pop("reasoning_limit", None)
        return generation

    def download(self, dataset_kwargs: Any = None) -> None:
        docs = [{"index": n, "key": item.image} for n, item in enumerate(self.plan.items)]
        self.dataset = datasets.DatasetDict(test=datasets.Dataset.from_list(docs))
        self.dataset_no_image = {"test": docs}  # The host walks these twice; a list is quicker.

    def build_all_requests(self, *, limit: int | None = None, offset: int = 0, **rest: Any) -> None:
        if self.selection is None:
            raise MMADError(
                "Run MMAD tasks with simple_evaluate, or call lmms_eval.evaluator.evaluate through "
                "its module after the tasks are loaded."
            )
        self.selection = {"limit": limit, "offset": offset}
        self.plan.selected(limit, offset)  # The host would fail obscurely if it is empty.
        super().build_all_requests(limit=limit, offset=offset, **rest | {"cache_requests": False})

    def construct_requests(self, doc_id: int, ctx: str, **kwargs: Any) -> Instance:
        """Only a place for the reply, which no back end sees."""
        arguments = (ctx, self.config.generation_kwargs, doc_id, self.config.task, "test")
        return Instance("generate_until", arguments, idx=0, **kwargs)

    def doc_to_text(self, doc: Doc) -> str:
        return ""  # The prompt depends on the model, which is not known yet.

    def doc_to_target(self, doc: Doc) -> str:
        return self.plan.kind.truth(self.plan.items[doc["index"]])

    # Only the headline passes through the host, for groups of tasks to aggregate.

    def process_results(self, doc: Doc, results: list[str]) -> dict[str, float]:
        assert self.run
        return {
            self.plan.kind.headline: self.run.records[doc["index"] - self.run.info.offset].credit
        }

    def aggregation(self) -> dict[str, Any]:
        headline = self.plan.kind.headline
        return {headline: lambda _: self.run and self.run.metrics[headline]}

    def higher_is_better(self) -> dict[str, bool]:
        return {self.plan.kind.headline: True}
