"""mmad_hf on the `mmad` task, against one `generate` call a question as in the official runners."""

import os
from collections.abc import Iterator
from pathlib import Path
from time import perf_counter
from typing import Any
from unittest.mock import patch

from lmms_eval.evaluator import simple_evaluate
from lmms_eval.tasks import TaskManager
from transformers import AutoModelForImageTextToText, AutoProcessor

from benchmarks import inputs
from mmad_tasks.core.identity import Model
from mmad_tasks.core.settings import read_settings
from mmad_tasks.evaluation.picture_cache import PictureCache
from mmad_tasks.evaluation.plan import Plan
from mmad_tasks.evaluation.task_files import TASK_FOLDER, protocol_of
from mmad_tasks.models.local import MMADHF
from mmad_tasks.models.messages import host_messages

MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct"
MAX_NEW_TOKENS = 16


def headline(folder: Path, scale: int) -> Iterator[tuple[str, str]]:
    """Both sides answer on the CPU, from MMAD_DATA if it is set. Loading models is not timed."""
    root = os.environ.get("MMAD_DATA") or inputs.make_root(folder, 57 * scale)
    tasks = TaskManager(include_path=str(TASK_FOLDER), include_defaults=False)
    with patch.dict(os.environ, MMAD_DATA=str(root)):
        for dtype, limit in (("float32", None), ("float64", 15 * scale)):
            ours, seconds = _through_the_task(tasks, dtype, limit)
            theirs, baseline = _one_by_one(dtype, len(ours))
            same = sum(a == b for a, b in zip(ours, theirs, strict=True))
            times = f"{baseline / seconds:.2f}x ({seconds:.0f} s against {baseline:.0f})"
            yield f"mmad_hf, {dtype}", f"{times}, {same} of {len(ours)} replies the same"


def _through_the_task(tasks: Any, dtype: str, limit: int | None) -> tuple[list[str], float]:
    """The whole evaluation is timed: loading the task, reading images, answering and scoring."""
    backend = MMADHF(MODEL, dtype=dtype, device="cpu", do_image_splitting=False)
    start = perf_counter()
    results = simple_evaluate(
        model=backend,
        tasks=["mmad"],
        task_manager=tasks,
        gen_kwargs=f"max_new_tokens={MAX_NEW_TOKENS}",
        limit=limit,
    )
    seconds = perf_counter() - start
    samples = sorted(results["samples"]["mmad"], key=lambda sample: sample["doc_id"])
    return [sample["resps"][0][0] for sample in samples], seconds


def _one_by_one(dtype: str, count: int) -> tuple[list[str], float]:
    """Only the processor and `generate` are timed. The official runners also reread the images."""
    plan = Plan(protocol_of("mmad"), read_settings())
    generation = {"max_new_tokens": MAX_NEW_TOKENS}
    info = plan.describe(task="mmad", model=Model(name=MODEL), generation=generation, limit=count)
    pictures = PictureCache(plan.settings)
    processor = AutoProcessor.from_pretrained(MODEL, do_image_splitting=False)
    model = AutoModelForImageTextToText.from_pretrained(MODEL, dtype=dtype)
    replies, seconds = [], 0.0
    for request in plan.requests(info):
        messages = host_messages(request, pictures)
        images = [part["url"] for part in messages[0]["content"] if part["type"] == "image"]
        start = perf_counter()
        text = processor.apply_chat_template(messages, add_generation_prompt=True)
        inputs = processor(text=[text], images=images, return_tensors="pt")
        ids = model.generate(**inputs, do_sample=False, max_new_tokens=MAX_NEW_TOKENS)
        reply = ids[0, inputs["input_ids"].shape[1] :]
        replies.append(processor.decode(reply, skip_special_tokens=True))
        seconds += perf_counter() - start
    return replies, seconds
