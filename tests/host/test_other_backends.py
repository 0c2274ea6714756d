"""The host's back ends whose models cannot run here: their real classes, with no model loaded."""

import io
import signal
from importlib.util import find_spec
from pkgutil import resolve_name
from types import SimpleNamespace

import pytest
import torch
from live_runs import evaluate, stored
from lmms_eval.api.instance import GenerationResult, TokenCounts
from lmms_eval.api.model import lmms
from PIL import Image

from mmad_tasks.errors import MMADError
from mmad_tasks.models import host_back_end
from mmad_tasks.workarounds import back_ends
from mmad_tasks.workarounds.encoded_images import saving_quickly

WORDS = SimpleNamespace(tokenize=str.split)
LONG = "the rusty patch " * 6


class Own(lmms):
    """A user's own back end."""

    generate_until = loglikelihood = generate_until_multi_round = None


def backend(name=None, reply="A", **attributes):
    """`name` is a module and class of the host. Only its `generate_until` is replaced."""
    lm = object.__new__(resolve_name(f"lmms_eval.models.{name}") if name else Own)
    lmms.__init__(lm)
    calls = []

    def generate_until(requests):
        calls.append(len(requests))
        return [reply] * len(requests)

    vars(lm).update({"generate_until": generate_until, "calls": calls} | attributes)
    return lm


def test_every_back_end_that_we_name_exists():
    lists = [value for value in vars(back_ends).values() if isinstance(value, set)]
    assert len(lists) >= 4
    for name in set().union(*lists):
        assert find_spec(f"lmms_eval.models.{name}")


def test_a_back_end_that_drops_an_image_is_pointed_to_0shot(root, monkeypatch):
    class Seen(Exception):
        pass

    def processor(images, **_):
        raise Seen(len(images))

    tokenizer = SimpleNamespace(encode=lambda text, **_: text)
    parts = {"_tokenizer": tokenizer, "batch_size_per_gpu": 1, "_device": "cpu"}
    lm = backend("simple.fuyu:Fuyu", processor=processor, **parts)
    del lm.generate_until  # The real one runs as far as its processor.
    with pytest.raises(MMADError, match="mmad_0shot"):
        evaluate(lm)
    with pytest.raises(Seen, match="1"):
        evaluate(lm, "mmad_0shot")
    monkeypatch.setattr(back_ends, "DROP_IMAGES", set())
    with pytest.raises(Seen, match="1"):  # Of the two images that it was given.
        evaluate(lm)


def test_only_a_back_end_of_a_later_host_gets_a_notice(root, notices):
    evaluate(backend("simple.dummy:Dummy"), limit=1)
    evaluate(backend(), limit=1)
    assert "newer than" not in notices.text
    lm = backend()
    lm.__class__ = type("Later", (Own,), {"__module__": "lmms_eval.models.chat.later"})
    evaluate(lm, limit=1)
    assert "chat.later is newer than" in notices.text


def test_an_argument_that_drops_the_images_is_refused(root):
    with pytest.raises(MMADError, match="interleave_visuals"):
        evaluate(backend(interleave_visuals=True))


@pytest.mark.parametrize(
    "reply", [None, "", "Error: CUDA out of memory", "[SAFETY_BLOCKED:finish_reason=3]"]
)
def test_failures_in_place_of_replies(reply, root):
    with pytest.raises(MMADError, match="None of the first requests succeeded"):
        evaluate(backend("simple.dummy:Dummy", reply))


@pytest.mark.parametrize(
    ("module", "reply", "attributes", "cut_off"),
    [
        (None, LONG, {"tokenizer": WORDS}, True),
        (None, "rusty", {"tokenizer": WORDS}, False),
        (
            "chat.huggingface:Huggingface",
            GenerationResult("rusty", TokenCounts(9, 18)),
            {"_tokenizer": WORDS, "batch_size_per_gpu": 1, "system_prompt": None},
            False,
        ),
        ("chat.gemini:Gemini", GenerationResult("rusty", TokenCounts(9, 1, 17)), {}, True),
        ("chat.gemini:Gemini", "[SAFETY_BLOCKED:finish_reason=FinishReason.MAX_TOKENS]", {}, True),
    ],
)
def test_who_reached_the_limit(module, reply, attributes, cut_off, root, tmp_path):
    lm = backend(module, reply, **attributes)
    evaluate(lm, output=tmp_path, limit=2, gen_kwargs="max_new_tokens=18")
    record = stored(tmp_path)[1][1]
    assert (record["cut_off"], record["letter"] is None) == (cut_off, cut_off)


def test_a_reply_that_is_cut_off_while_it_reasons_is_asked_for_again(root, tmp_path):
    def reply(request):
        limit = request.args[1]["max_new_tokens"]
        if "question 1" in request.args[0]:
            return GenerationResult("and and", TokenCounts(9, limit))
        text = "<think>Hm" if limit < 6000 else "<think>Hm</think>A"
        return GenerationResult(text, TokenCounts(9, min(limit, 6000)))

    evaluate(backend(generate_until=lambda xs: list(map(reply, xs))), output=tmp_path, limit=2)
    found = [(record["letter"], record["output_tokens"]) for record in stored(tmp_path)[1]]
    assert found == [("A", 6000), (None, 2048)]


def test_vllms_own_larger_limit_is_the_one_recorded(root, tmp_path):
    client = SimpleNamespace(get_tokenizer=lambda: WORDS)
    lm = backend("simple.vllm:VLLM", LONG, max_new_tokens=4096, client=client)
    evaluate(lm, output=tmp_path, limit=1, gen_kwargs="max_new_tokens=18")
    header, (record,) = stored(tmp_path)
    assert (header["generation"]["max_new_tokens"], record["cut_off"]) == (4096, False)


@pytest.mark.parametrize(
    ("batch_size", "seconds", "calls"),
    [
        (1, 0, [1, 4, 16, 64, 256, 256, 3]),
        (130, 0, [130, 470]),
        (1, 2, [1, 4, *[10] * 59, 5]),
        (4, 30, [4] * 150),
    ],
)
def test_rounds_are_sized_by_time(batch_size, seconds, calls, large_root, monkeypatch):
    lm = backend(batch_size=batch_size)
    monkeypatch.setattr(host_back_end, "monotonic", lambda: seconds * sum(lm.calls))
    evaluate(lm)
    assert lm.calls == calls


def test_a_back_end_that_can_be_called_once_gets_all_tasks_in_that_call(root):
    lm = backend(mcp_client=object())
    evaluate(lm, "mmad,mmad_0shot")
    assert lm.calls == [80]


def test_a_model_object_resumes_only_its_own_run(large_root, tmp_path):
    def asked(**attributes):
        lm = backend(**attributes)
        answer = lm.generate_until
        lm.generate_until = lambda requests: [
            None if "Image 7, question 2" in request.args[0] else reply
            for request, reply in zip(requests, answer(requests), strict=True)
        ]
        evaluate(lm, output=tmp_path)
        return sum(lm.calls)

    assert [asked(thinking=on) for on in (False, True, False)] == [600, 600, 21]
    weights = torch.nn.Linear(1, 1)
    for holder in (weights, SimpleNamespace(model=weights), {"a": [lambda: weights.weight]}):
        assert [asked(pipe=holder) for _ in range(2)] == [600, 600]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_waits_for_the_round_under_way(number, large_root, tmp_path):
    lm = backend(batch_size=100)
    answer = lm.generate_until
    lm.generate_until = lambda requests: signal.raise_signal(number) or answer(requests)
    previous = signal.signal(number, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            evaluate(lm, output=tmp_path)
    finally:
        assert signal.signal(number, previous) is signal.default_int_handler
    lm.generate_until = answer
    evaluate(lm, output=tmp_path)
    assert (lm.calls[0], stored(tmp_path)[0]["reused"]["count"]) == (100, 100)


def test_a_model_objects_attributes_are_not_stored(root, tmp_path):
    evaluate(backend(credential="made-up-0123456789"), output=tmp_path / "out", limit=1)
    assert "credential" in stored(tmp_path / "out")[0]["model"]["attributes"]
    assert not [x for x in (tmp_path / "out").rglob("*.jsonl") if "made-up" in x.read_text()]


def test_a_back_end_that_keeps_replies_by_document_gets_the_right_ones(root):
    """As `mmada` does on the disk, from one process to the next."""
    kept = {}

    def generate_until(requests):
        assert all(kept.setdefault(x.doc_id, x.args[0]) == x.args[0] for x in requests)
        return ["A"] * len(requests)

    for offset in (0, 7):
        evaluate(backend(generate_until=generate_until), offset=offset)
    assert len(kept) == 40


def test_a_task_named_twice_or_an_empty_selection_is_refused(root, tmp_path):
    (tmp_path / "group.yaml").write_text("group: mine\ntask: [mmad]")
    with pytest.raises(MMADError, match="named twice"):
        evaluate(backend(), "mine,mmad", folders=[tmp_path])
    with pytest.raises(MMADError, match="leave none of the 40"):
        evaluate(backend(), offset=40)


def test_an_image_error_that_the_back_end_swallows_still_stops_the_run(root):
    def swallowing(requests):
        for _, _, doc_to_visual, doc_id, task, split in (request.args for request in requests):
            try:
                doc_to_visual(lm.task_dict[task][split][doc_id])
            except Exception:
                continue
        return ["A"] * len(requests)

    path = root / "VisA/pcb/test/bad/00004.png"
    path.write_bytes(path.read_bytes()[:600])
    lm = backend(generate_until=swallowing)
    with pytest.raises(MMADError, match=r"00004\.png is damaged"):
        evaluate(lm)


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
    "flag", [{"num_fewshot": 2}, {"repeats": 3}, {"apply_chat_template": True}]
)
def test_flags_that_would_change_the_protocol_are_refused(flag, root):
    with pytest.raises(MMADError, match=f"does not take --{next(iter(flag))}"):
        evaluate(backend(), **flag)
