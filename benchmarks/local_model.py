"""mmad_hf on a CPU, against one `generate` call a question as in the official runners."""

import os
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any
from unittest.mock import patch

from more_itertools import map_reduce
from transformers import AutoModelForImageTextToText, AutoProcessor

from benchmarks import inputs
from benchmarks.turns import speed_up, timed
from mmad_tasks.core.identity import Model
from mmad_tasks.core.request import Generation, Request
from mmad_tasks.core.settings import Settings, read_settings
from mmad_tasks.evaluation.asking import Asking
from mmad_tasks.evaluation.picture_cache import PictureCache
from mmad_tasks.evaluation.plan import Plan
from mmad_tasks.evaluation.task_files import protocol_of
from mmad_tasks.models.local import MMADHF
from mmad_tasks.models.local.architectures import TESTED
from mmad_tasks.models.local.asker import LocalAsker
from mmad_tasks.models.local.forked import Forked
from mmad_tasks.models.local.packed import Packed
from mmad_tasks.models.messages import host_messages, images_of
from tests.tiny_models import tiny_checkpoint

MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct"
SHORT = {"max_new_tokens": 16}
LONG = {"max_new_tokens": 128, "min_new_tokens": 128}  # This model would not reason by itself.


def headline(folder: Path, scale: int) -> Iterator[tuple[str, str]]:
    """On the images of MMAD_DATA if it is set."""
    root = os.environ.get("MMAD_DATA") or inputs.make_root(folder, 57 * scale)
    yield "mmad_hf, mmad", _compare(root, ["mmad"], SHORT, 22 * scale)


def other_tasks(folder: Path, scale: int) -> Iterator[tuple[str, str]]:
    root = os.environ.get("MMAD_DATA") or inputs.make_root(folder / "one", 57 * scale)
    yield "mmad_hf, replies of 128 tokens", _compare(root, ["mmad_cot"], LONG, 4 * scale)
    yield "mmad_hf, mmad_bbox", _compare(root, ["mmad_bbox"], {"max_new_tokens": 32}, 8 * scale)
    several = ["mmad", "mmad_0shot", "mmad_cot"]
    yield "mmad_hf, three tasks together", _compare(root, several, SHORT, 4 * scale)
    eight = inputs.make_root(folder / "eight", 14 * scale, references=8)
    yield "mmad_hf, mmad_8shot", _compare(eight, ["mmad_8shot"], SHORT, 3 * scale)


def ways_of_sharing(folder: Path, scale: int) -> Iterator[tuple[str, str]]:
    """The packed mask against copies of the cache, wherever the mask is used."""
    root = os.environ.get("MMAD_DATA") or inputs.make_root(folder / "root", 57 * scale)
    settings, turns = _turns(root, ["mmad"], SHORT, 10 * scale)
    for architecture in [name for name, way in TESTED.items() if way is Packed]:
        model, arguments = MODEL, {"do_image_splitting": False}
        if architecture != "idefics3":
            model, arguments = str(tiny_checkpoint(architecture, folder / architecture)), {}
        askers = []
        for way in (Packed, Forked):
            with patch.dict(TESTED, {architecture: way}):
                askers.append(LocalAsker(MMADHF(model, device="cpu", **arguments)))
        with closing(PictureCache(settings)) as one, closing(PictureCache(settings)) as other:
            sides = list(map(Asking, askers, (one, other)))
            seconds = [[timed(side.ask, turn)[0] for side in sides] for turn in turns]
        yield f"packed mask, {architecture}", speed_up(*map(list, zip(*seconds, strict=True)))


def _turns(
    root: str | Path, tasks: list[str], generation: Generation, images: int
) -> tuple[Settings, list[list[Request]]]:
    """A turn is one image's requests."""
    with patch.dict(os.environ, MMAD_DATA=str(root)):
        settings = read_settings()
    requests = []
    for task in tasks:
        plan = Plan(protocol_of(task), settings)
        boxes = {"box_format": "pixels"} if "bbox" in task else {}
        info = plan.describe(task=task, model=Model(name=MODEL), generation=generation, **boxes)
        requests += plan.requests(info)
    turns = list(map_reduce(requests, lambda request: request.item.image).values())
    return settings, turns[:images]


def _compare(root: str | Path, tasks: list[str], generation: Generation, images: int) -> str:
    """Only our time includes reading and shrinking the images."""
    settings, turns = _turns(root, tasks, generation, images)
    asker = LocalAsker(MMADHF(MODEL, device="cpu", do_image_splitting=False))
    processor = AutoProcessor.from_pretrained(MODEL, do_image_splitting=False)
    model = AutoModelForImageTextToText.from_pretrained(MODEL, dtype="float32")
    ours, baseline, same = [], [], 0
    with closing(PictureCache(settings)) as pictures:
        for turn in turns:
            seconds, responses = timed(Asking(asker, pictures).ask, turn)
            plain = [timed(_generate, model, processor, x, pictures) for x in turn]
            ours.append(seconds)
            baseline.append(sum(seconds for seconds, _ in plain))
            same += sum(responses[x].reply == y for x, (_, y) in zip(turn, plain, strict=True))
    return f"{speed_up(ours, baseline)}; {same} of {sum(map(len, turns))} replies the same"


def _generate(model: Any, processor: Any, request: Request, pictures: PictureCache) -> str:
    text = processor.apply_chat_template(
        host_messages(request, pictures), add_generation_prompt=True
    )
    inputs = processor(text=[text], images=images_of(request, pictures), return_tensors="pt")
    ids = model.generate(**inputs, do_sample=False, **request.generation)
    return processor.decode(ids[0, inputs["input_ids"].shape[1] :], skip_special_tokens=True)
