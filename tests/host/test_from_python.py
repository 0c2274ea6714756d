"""`evaluate` and `read_run`."""

import os
import random
import shutil
import socket
import subprocess
import sys
import threading
import traceback

import numpy as np
import pytest
import torch
from command_line import mmad, mmad_json
from live_runs import evaluate as through_the_host
from live_runs import run as run_command
from live_runs import scores, stored, task_file, unfinished
from lmms_eval.api.model import lmms
from made_roots import RIGHT
from PIL import Image
from tiny_models import tiny_qwen2_5_vl, with_lora
from transformers import AutoModelForImageTextToText, AutoProcessor

from mmad_tasks import evaluate, load_dataset, read_run
from mmad_tasks.errors import MMADError

QUERY, REFERENCE = "DS-MVTec/nut/test/good/00000.png", "DS-MVTec/nut/train/good/0.png"
pytestmark = pytest.mark.usefixtures("root")


def knows(request):
    return next(letter for letter, text in request.options.items() if text == RIGHT)


def random_state():
    return random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()


def test_what_a_function_gets(root, tmp_path):
    folder = task_file(tmp_path, {"system": "Hi.", "prompt": "{{ query }}?{{ references }}"})
    seen = []
    evaluate(lambda x: seen.append(x) or "A", "mine", include_path=folder, limit=1)
    (x,) = seen
    query, reference = (Image.open(root / key).tobytes() for key in (QUERY, REFERENCE))
    assert [x.query.tobytes(), x.references[0].tobytes()] == [query, reference]
    images = [{"type": "image", "image": image} for image in (x.query, *x.references)]
    assert x.messages == [
        {"role": "system", "content": [{"type": "text", "text": "Hi."}]},
        {"role": "user", "content": [images[0], {"type": "text", "text": "?"}, images[1]]},
    ]
    assert (x.key, x.source, x.category) == (QUERY, "MVTec", "nut")
    assert (x.question, x.subtask) == ("Image 0, question 0?", "anomaly_discrimination")
    assert sorted(x.options.values()) == ["Dent.", RIGHT]


@pytest.mark.parametrize("prompt", ["{{ query }}", "{{ query }}{{ question }}"])
def test_a_function_gets_each_question_even_if_the_prompt_hides_it(prompt, tmp_path):
    folder = task_file(tmp_path, {"prompt": prompt, "circular": True})
    assert evaluate(knows, "mine", include_path=folder).scores["accuracy"] == 100


def test_the_run_is_the_one_that_the_command_reads(tmp_path):
    def draws(request):
        assert request.query.getextrema()[0][1]
        request.query.paste(0, (0, 0, *request.query.size))
        return knows(request) if random.random() + np.random.rand() + torch.rand(1) > 1 else "?"

    before = random_state()
    run = evaluate(draws, "mmad", name="a/b", limit=7, gen_kwargs="top_p=0.5", output_path=tmp_path)
    assert random_state() == before
    assert run.scores == read_run(str(tmp_path)).scores == mmad_json("score", tmp_path)
    assert (run.scores["model"], run.scores["failed_requests"]) == ("a/b", 0)
    assert None in run.scores.values() and run.info.generation["top_p"] == 0.5
    assert mmad("submit", tmp_path, "-o", tmp_path / "bundle", "--trained-on", "none").status == 0
    table = run.to_pandas()
    assert list(table.correct) == [record.correct for record in run.records]
    row = table.iloc[0][["image", "source", "category", "subtask", "normal"]]
    assert list(row) == [QUERY, "MVTec", "nut", "anomaly_discrimination", True]


@pytest.mark.parametrize("task", ["mmad", "mmad_history"])
def test_workers_call_at_once(task):
    together, calls = threading.Barrier(4, timeout=60), iter(range(40))

    def waits(request):
        if next(calls) < 4:
            together.wait()
        return knows(request)

    assert evaluate(waits, task, workers=4).scores["accuracy"] == 100


def test_saved_replies_are_reused_only_on_the_callers_word(tmp_path):
    asked = []

    def attempt(reply, fails, **options):
        def model(request):
            asked.append(request.question)
            return None if fails in request.question else reply

        asked.clear()
        return evaluate(model, "mmad", output_path=tmp_path / "out", **options)

    assert attempt("Old.", "Image 1").failures == {
        "TypeError: The function must return text, not NoneType.": 5
    }
    attempt("New.", "Image 2")
    assert len(asked) == 40
    run = attempt("New.", "nothing", resume=True)
    assert (len(asked), {record.reply for record in run.records}) == (5, {"New."})
    assert len(unfinished(tmp_path)) == 1


@pytest.mark.parametrize("task", ["mmad", "mmad_bbox_demo"])
def test_a_function_that_always_raises_shows_where(task):
    with pytest.raises(MMADError, match="Every call") as raised:
        evaluate(lambda request: request.picture, task)
    assert "request.picture" in "".join(traceback.format_exception(raised.value.__cause__))


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        ("Qwen/Qwen2.5-VL-7B-Instruct", {}, "a function or a loaded model"),
        (torch.nn.Linear(1, 1), {}, "needs its processor"),
        (knows, {"task": "mmda"}, "no task 'mmda'"),
        (knows, {"task": "mine", "include_path": "nowhere"}, "nowhere is not a folder"),
        (knows, {"task": ["mmad"]}, "Name one of"),
        (knows, {"workers": 0}, "workers"),
        (knows, {"limit": "5"}, "limit must be a number"),
        (knows, {"gen_kwargs": ["greedy"]}, "gen_kwargs"),
        (knows, {"resume": True}, "output_path"),
        (knows, {"gen_kwargs": "greedy"}, "gen_kwargs"),
    ],
)
def test_bad_arguments_are_explained(model, options, message):
    with pytest.raises(MMADError, match=message):
        evaluate(model, **options)


def test_a_model_in_training_is_left_as_it_was(tmp_path):
    from accelerate import Accelerator

    folder = tiny_qwen2_5_vl(tmp_path / "model")
    model = with_lora(AutoModelForImageTextToText.from_pretrained(folder, dtype="float64")).train()
    model.base_model.model.model.visual.eval()
    processor, accelerator = (
        AutoProcessor.from_pretrained(folder),
        Accelerator(gradient_accumulation_steps=4),
    )

    def state():
        modules = [(name, id(x), type(x), x.training) for name, x in model.named_modules()]
        return modules, random_state(), accelerator.gradient_accumulation_steps

    def replies(model):
        run = evaluate(model, "mmad_history", processor, limit=5, gen_kwargs={"max_new_tokens": 4})
        return [record.reply for record in run.records]

    before, first = state(), replies(model)
    assert state() == before
    model.merge_and_unload().save_pretrained(folder)
    arguments = {
        "model_args": f"pretrained={folder},dtype=float64",
        "gen_kwargs": "max_new_tokens=4",
    }
    through_the_host("mmad_hf", "mmad_history", tmp_path / "out", limit=5, **arguments)
    assert first == [record["reply"] for record in stored(tmp_path, "mmad_history")[1]]


def test_history_reads_each_image_once(tmp_path):
    folder, seen = tiny_qwen2_5_vl(tmp_path / "model"), []
    model = AutoModelForImageTextToText.from_pretrained(folder)
    processor = AutoProcessor.from_pretrained(folder)
    model.model.visual.register_forward_hook(lambda *_: seen.append("image"))
    lengths = []
    model.model.language_model.layers[0].mlp.register_forward_hook(
        lambda _, inputs, __: lengths.append(inputs[0].shape[1])
    )
    run = evaluate(model, "mmad_history", processor, limit=15, gen_kwargs={"max_new_tokens": 1})
    stem = run.records[0].input_tokens - 120
    assert len(seen) == 6
    assert sum(lengths) < sum(record.input_tokens for record in run.records) - 12 * stem


@pytest.mark.parametrize(
    ("turns", "has_turn"),
    [
        ("messages", True),
        ("messages if turn.role != 'system'", False),
        ("messages if turn.role == 'user' or raise_exception('No.')", False),
    ],
)
def test_a_system_message_reaches_a_model_whatever_its_chat_template(turns, has_turn, tmp_path):
    folder, read = tiny_qwen2_5_vl(tmp_path / "model"), []
    model = AutoModelForImageTextToText.from_pretrained(folder)
    processor = AutoProcessor.from_pretrained(folder)
    processor.chat_template = processor.chat_template.replace("in messages", f"in {turns}")
    model.get_input_embeddings().register_forward_hook(lambda _, ids, __: read.append(ids[0][0]))
    mine = {"include_path": task_file(tmp_path, {"system": "Look."}), "limit": 1}
    run = evaluate(model, "mine", processor, gen_kwargs="max_new_tokens=1", **mine)
    assert run.info.system_turn == has_turn
    assert ("system: Look." if has_turn else "user: Look.\n\n") in processor.decode(read[0])


def test_a_back_end_object_can_be_used_twice():
    class Mine(lmms):
        loglikelihood = generate_until_multi_round = None

        def generate_until(self, requests):
            return [self.model(RIGHT) for _ in requests]

    mine = Mine()
    mine.model = torch.nn.Identity()
    assert [scores(through_the_host(mine))["accuracy"] for _ in range(2)] == [100, 100]


def test_reading_and_rewards_load_neither_the_host_nor_torch():
    code = "import sys, mmad_tasks.rewards; mmad_tasks.read_run; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"lmms_eval", "torch", "datasets", "pandas"} & set(loaded)


IN_TWO_PROCESSES = """
import os, re, torch, mmad_tasks
torch.distributed.init_process_group("gloo")
def counts(request):
    earlier = re.findall("Answer: ", request.messages[0]["content"][-1]["text"])
    return f"{len(earlier)} by {os.environ['RANK']}"
run = mmad_tasks.evaluate(counts, "mmad_history", output_path="out")
assert "".join(record.reply[0] for record in run.records) == "01234" * 8
assert {record.reply[-1] for record in run.records} == {"0", "1"}
torch.distributed.destroy_process_group()
"""


def test_processes_share_the_requests_and_each_gets_the_run(tmp_path):
    (tmp_path / "train.py").write_text(IN_TWO_PROCESSES)
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = ("--master-addr", "127.0.0.1", "--master-port", free.getsockname()[1])
    status, printed = run_command(
        "torchrun", "--nproc-per-node", 2, *address, "train.py", cwd=tmp_path
    )
    assert status == 0, printed
    assert len(list(tmp_path.rglob("*_records_*"))) == 1


def test_a_truncated_image_in_a_zip_reaches_no_model(root, server):
    """The check before the run does not unpack it, and the host tells Pillow to fill it in."""
    os.truncate(root / QUERY, 500)
    shutil.make_archive(root / "DS-MVTec", "zip", root, "DS-MVTec")
    shutil.rmtree(root / "DS-MVTec")
    ways = (
        lambda: evaluate(knows, "mmad", limit=1),
        lambda: through_the_host(server, limit=1),
        lambda: load_dataset("mmad")[0],
    )
    for way in ways:
        with pytest.raises(MMADError, match=f"{QUERY} is damaged"):
            way()
    assert not server.requests
