"""The host's back ends that cannot run here, as stand-ins with their module's name and habits."""

import io
import re
from importlib.resources import files
from types import SimpleNamespace

import pytest
import torch
from live_runs import evaluate, stored
from lmms_eval.api.instance import GenerationResult, TokenCounts
from lmms_eval.api.model import lmms
from PIL import Image

from mmad_tasks.errors import MMADError
from mmad_tasks.host import backends
from mmad_tasks.workarounds.encoded_images import saving_quickly

WORDS = SimpleNamespace(tokenize=str.split)
LONG = "the rusty patch " * 6


def backend(module, reply="A", **attributes):
    def generate_until(self, requests):
        self.calls.append(len(requests))
        return [reply] * len(requests)

    members = {"loglikelihood": None, "generate_until_multi_round": None, "calls": []}
    members |= {"generate_until": generate_until, "__module__": f"lmms_eval.models.{module}"}
    return type("StandIn", (lmms,), members | attributes)()


def test_every_back_end_that_we_name_exists():
    source = (files("mmad_tasks") / "host/backends.py").read_text()
    for name in {*backends.DROP_IMAGES, *re.findall(r'"((?:simple|chat)\.\w+)"', source)}:
        assert (files("lmms_eval") / "models" / f"{name.replace('.', '/')}.py").is_file()


def test_a_back_end_that_drops_an_image_is_pointed_to_0shot(root):
    lm = backend("simple.fuyu")
    with pytest.raises(MMADError, match="mmad_0shot"):
        evaluate(lm)
    assert not lm.calls
    evaluate(lm, "mmad_0shot")
    assert lm.calls == [40]


def test_an_argument_that_drops_the_images_is_refused(root):
    with pytest.raises(MMADError, match="interleave_visuals"):
        evaluate(backend("simple.qwen2_vl", interleave_visuals=True))


@pytest.mark.parametrize(
    "reply", [None, "", "Error: CUDA out of memory", "[SAFETY_BLOCKED:finish_reason=3]"]
)
def test_failures_in_place_of_replies(reply, root):
    with pytest.raises(MMADError, match="None of the first 40 requests succeeded"):
        evaluate(backend("simple.llava_hf", reply))


@pytest.mark.parametrize(
    ("module", "reply", "attributes", "cut_off"),
    [
        ("simple.qwen3_vl", LONG, {"tokenizer": WORDS}, True),
        ("simple.qwen3_vl", "rusty", {"tokenizer": WORDS}, False),
        (
            "chat.qwen3_vl",
            GenerationResult("rusty", TokenCounts(9, 18)),
            {"tokenizer": WORDS},
            False,
        ),
        ("chat.gemini", GenerationResult("rusty", TokenCounts(9, 1, 17)), {}, True),
        ("chat.gemini", "[SAFETY_BLOCKED:finish_reason=FinishReason.MAX_TOKENS]", {}, True),
    ],
)
def test_who_reached_the_limit(module, reply, attributes, cut_off, root, tmp_path):
    lm = backend(module, reply, **attributes)
    evaluate(lm, output=tmp_path, limit=2, gen_kwargs="max_new_tokens=18")
    record = stored(tmp_path)[1][1]
    assert (record["cut_off"], record["letter"] is None) == (cut_off, cut_off)


def test_vllms_own_larger_limit_is_the_one_recorded(root, tmp_path):
    client = SimpleNamespace(get_tokenizer=lambda: WORDS)
    lm = backend("simple.vllm", LONG, max_new_tokens=4096, client=client)
    evaluate(lm, output=tmp_path, limit=1, gen_kwargs="max_new_tokens=18")
    header, (record,) = stored(tmp_path)
    assert (header["generation"]["max_new_tokens"], record["cut_off"]) == (4096, False)


@pytest.mark.parametrize(
    ("module", "batch_size", "calls"),
    [
        ("simple.llava", 1, [55, 255, 255, 35]),
        ("simple.llava", 130, [130, 470]),
        ("simple.srt_api", 1, [600]),
    ],
)
def test_calls_hold_whole_images(module, batch_size, calls, large_root):
    lm = backend(module, batch_size=batch_size)
    evaluate(lm)
    assert lm.calls == calls


def test_a_model_object_resumes_only_its_own_run(root, tmp_path):
    def one_failure(self, requests):
        self.calls.append(len(requests))
        return ["A"] * (len(requests) - 1) + [None]

    def calls(**attributes):
        lm = backend("simple.llava", generate_until=one_failure)
        vars(lm).update(attributes)
        evaluate(lm, output=tmp_path)
        return lm.calls

    assert [calls(thinking=on) for on in (False, True, False)] == [[40], [40], [1]]
    assert [calls(weights=torch.nn.Linear(1, 1)) for _ in range(2)] == [[40], [40]]


def test_a_task_named_twice_or_an_empty_selection_is_refused(root, tmp_path):
    (tmp_path / "group.yaml").write_text("group: mine\ntask: [mmad]")
    with pytest.raises(MMADError, match="named twice"):
        evaluate(backend("simple.llava"), "mine,mmad", folders=[tmp_path])
    with pytest.raises(MMADError, match="leave none of the 40"):
        evaluate(backend("simple.llava"), offset=40)


def test_an_image_error_that_the_back_end_swallows_still_stops_the_run(root):
    def swallowing(self, requests):
        for _, _, doc_to_visual, doc_id, task, split in (request.args for request in requests):
            try:
                doc_to_visual(self.task_dict[task][split][doc_id])
            except Exception:
                continue
        return ["A"] * len(requests)

    path = root / "VisA/pcb/test/bad/00004.png"
    path.write_bytes(path.read_bytes()[:600])
    with pytest.raises(MMADError, match=r"00004\.png is damaged"):
        evaluate(backend("simple.llava", generate_until=swallowing))


@pytest.mark.parametrize(
    "change",
    [lambda image: image.thumbnail((2, 2)), lambda image: image.paste("blue", (0, 0, 2, 2))],
)
def test_a_back_end_that_changes_its_image_saves_the_change_and_spoils_no_other(change):
    def saved(image):
        image.save(file := io.BytesIO(), format="PNG")
        return file.getvalue()

    shared, plain = Image.new("RGB", (4, 4), "red"), Image.new("RGB", (4, 4), "red")
    view = saving_quickly(shared, lambda: b"encoded before")
    assert (type(view), saved(view)) == (Image.Image, b"encoded before")
    change(view)
    change(plain)
    assert saved(view) == saved(plain)
    assert shared.getcolors() == [(16, (255, 0, 0))]


@pytest.mark.parametrize(
    "flag", [{"num_fewshot": 2}, {"repeats": 3}, {"system_instruction": "Dents are common."}]
)
def test_flags_that_would_change_the_protocol_are_refused(flag, root):
    with pytest.raises(MMADError, match=f"does not take --{next(iter(flag))}"):
        evaluate(backend("simple.llava"), **flag)
