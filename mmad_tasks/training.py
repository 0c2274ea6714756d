"""A task's requests as a dataset for training, whose images are read only when a row is."""

import json
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import datasets
from datasets.features.features import register_feature
from PIL import Image
from pydantic import TypeAdapter

from mmad_tasks.core.identity import Identity, Model
from mmad_tasks.core.image_keys import category_of, source_of
from mmad_tasks.core.protocol import Protocol
from mmad_tasks.core.request import Item, Picture
from mmad_tasks.core.settings import Settings, read_settings
from mmad_tasks.core.template import shows
from mmad_tasks.dataset.image_check import check_file
from mmad_tasks.dataset.images import refusing_truncated
from mmad_tasks.dataset.roots import root_for
from mmad_tasks.errors import MMADError
from mmad_tasks.evaluation.picture_cache import PictureCache
from mmad_tasks.evaluation.plan import Plan, sent_size
from mmad_tasks.evaluation.task_files import Folders, config_of, parse_reasoning_tags, protocol_in
from mmad_tasks.models.messages import chat_form

_RECIPE = TypeAdapter(tuple[Protocol, Settings])


def load_dataset(task: str = "mmad", include_path: Folders = None) -> datasets.Dataset:
    """One row a request, as TRL's GRPOTrainer takes it. The MMAD_ variables apply as in a run."""
    config = config_of(task, include_path)
    protocol, settings = protocol_in(config), read_settings()
    if protocol.history:
        raise MMADError(f"The prompts of {task} depend on replies. Load a task without history.")
    plan = Plan(protocol, settings)
    if protocol.prompt and any(shows(protocol.prompt, name) for name in ("width", "height")):
        plan.require(plan.items)  # Only their files tell the images' sizes.
    identity = Identity(task=task, protocol=protocol, model=Model(name=""))
    tags = parse_reasoning_tags(task, config.get("reasoning_tags"))
    extra = {"reasoning_tags": tags} if tags else {}
    rows = datasets.Dataset.from_list([_row(plan, x, identity) | extra for x in plan.items])
    # Only what decides an image, so that the rows of several tasks can be joined.
    shown = Protocol(asks=protocol.asks, dataset=protocol.dataset, size=protocol.size)
    recipe = _RECIPE.dump_json((shown, settings)).decode()
    return rows.cast(datasets.Features(rows.features | {"images": [SentImage(recipe=recipe)]}))


def _row(plan: Plan, item: Item, identity: Identity) -> dict[str, Any]:
    prompt = plan.prompt(item, identity)
    return {
        "prompt": chat_form(prompt, plan.protocol.system, lambda _: {}),
        "images": [json.dumps([x.key, x.marks]).encode() for x in prompt if isinstance(x, Picture)],
        "key": item.image,
        "source": source_of(item.image),
        "category": category_of(item.image),
        **plan.kind.columns(item),
    }


@dataclass
class SentImage(datasets.Image):
    """Its bytes only name the image, which stays unread through `map` and `shuffle`."""

    recipe: str = ""  # The protocol and settings as JSON, which reach a loader's other processes.
    _type: str = field(default="SentImage", init=False, repr=False)

    def decode_example(self, value: dict[str, Any], *args: Any, **options: Any) -> Image.Image:
        if not (value["bytes"] or b"").startswith(b"["):  # An image that `map` has put there.
            return super().decode_example(value, *args, **options)
        return _reader(self.recipe)(*json.loads(value["bytes"]))


with warnings.catch_warnings():
    warnings.simplefilter("ignore")  # It warns that it is experimental.
    register_feature(SentImage, "SentImage")


@cache
def _reader(recipe: str) -> Callable[..., Image.Image]:
    protocol, settings = _RECIPE.validate_json(recipe)
    root, pictures = root_for(protocol.dataset, settings.data), PictureCache(settings)

    def read(key: str, marks: Any) -> Image.Image:
        root.require([key])
        size = sent_size(check_file(root, key).size, protocol, settings)
        with refusing_truncated():
            # A copy, since the opened file's own image would name that file to `map`.
            return pictures.prepare(Picture(key, marks, size, protocol.dataset)).image.copy()

    return read
