"""mmad_hf honours generation settings and its own arguments."""

import shutil

import pytest
import torch
from local_prompts import PROMPTS, QUERY, anonymous, ask, generate, request
from PIL import Image, ImageDraw
from transformers import AutoModelForImageTextToText, AutoProcessor
from transformers.activations import GELUTanh

from mmad_tasks.errors import MMADError
from mmad_tasks.models.local import MMADHF
from mmad_tasks.models.local.cpu import tune_for_cpu
from mmad_tasks.models.local.versions import IS_OLD


def test_beam_search_is_honoured(load):
    backend = load()
    expected = [generate(backend, prompt, num_beams=3) for prompt in PROMPTS[:3]]
    assert ask(backend, PROMPTS[:3], num_beams=3) == expected != ask(backend, PROMPTS[:3])


@pytest.mark.parametrize("settings", [{"temperature": 2, "do_sample": False}, {"do_sample": True}])
def test_sampling_is_honoured(load, settings):
    torch.manual_seed(0)
    assert len(set(ask(load(), PROMPTS[:1] * 4, **settings))) > 1


def test_requests_keep_their_own_settings(load, warnings):
    backend = load()
    backend.task_dict = {"task": {"test": PROMPTS}}
    limits = [2, 1, 1, 3]
    settings = {"eos_token_id": 0, "image_aspect_ratio": "pad", "top_p": None}
    results = backend.generate_until([request(0, max_new_tokens=n, **settings) for n in limits])
    assert [result.token_counts.output_tokens for result in results] == limits
    assert ["image_aspect_ratio" in text for text in warnings] == [True]


@pytest.mark.parametrize("form", [tuple, anonymous], ids=["shared", "plain"])
@pytest.mark.parametrize(
    ("said", "settings", "text", "count"),
    [
        ("<think>a</think>B<pad>5", {}, "<think>a</think>B", 5),
        ("abc5", {"max_new_tokens": 4}, "abc", 3),
        ("abcd5", {"max_new_tokens": 4}, "abcd", 4),
        ("a5b!", {"eos_token_id": 0}, "a5b", 3),
        ("a\n\nb5", {"until": []}, "a\n\nb", 4),
        ("a\n\nb5", {"until": ["b", "\n\n"]}, "a", 2),
        ("abcd5", {"until": "cd", "max_new_tokens": 4}, "ab", 3),
    ],
)
def test_where_a_reply_ends(load, form, said, settings, text, count):
    backend = load()
    tokenizer = backend.processor.tokenizer
    script = iter(torch.eye(len(tokenizer))[tokenizer.encode(said)])  # "5" is an end token.
    backend.model.lm_head.register_forward_hook(lambda *_: next(script)[None, None])
    [(reply, _, length)] = ask(backend, [form(PROMPTS[0])], **settings)
    assert (reply, length) == (text, count)


@pytest.mark.parametrize(
    ("architecture", "argument", "grows"),
    [
        ("idefics3", "do_image_splitting=False", False),
        ("idefics3", 'size={"longest_edge":128}', True),
        ("internvl", "crop_to_patches=False", False),
        ("qwen2_5_vl", "max_pixels=4000", False),
        ("qwen3_vl", "min_pixels=20000", True),
    ],
)
def test_processor_arguments_take_effect(checkpoint, architecture, argument, grows):
    if IS_OLD and "crop_to_patches" in argument:
        pytest.skip("refused with this release")

    def prompt_lengths(arguments):
        backend = MMADHF.create_from_arg_string(f"pretrained={checkpoint(architecture)}{arguments}")
        prompts = [PROMPTS[0], anonymous(PROMPTS[0])]
        return {length for _, length, _ in ask(backend, prompts, max_new_tokens=1)}

    [usual], [changed] = prompt_lengths(""), prompt_lengths(f",{argument}")
    assert changed > usual if grows else changed < usual


def test_max_pixels_beats_the_one_saved_with_a_fine_tuned_model(checkpoint, tmp_path):
    folder = shutil.copytree(checkpoint("qwen2_5_vl"), tmp_path / "tuned")
    AutoProcessor.from_pretrained(folder, max_pixels=160**2).save_pretrained(folder)
    tuned, original = (MMADHF(name, max_pixels=4000) for name in (folder, checkpoint("qwen2_5_vl")))
    assert ask(tuned, PROMPTS[:1]) == ask(original, PROMPTS[:1])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"pretrained": None}, "pretrained=NAME"),
        ({"pretrained": "/no/such/model"}, "cannot load pretrained=/no/such/model"),
        ({"dtype": "float8"}, "dtype=float8.*bfloat16"),
        ({"device": "gpu"}, "(?s)device=gpu.*cuda:0"),
        ({"device": "cuda:99"}, "device=cuda:99"),
        ({"device_map": "atuo"}, "device_map.*atuo"),
        ({"attn_implementation": "quick"}, "quick"),
        ({"batch_size": "many"}, "--batch_size"),
        ({"cache_gib": "2GB"}, "cache_gib"),
        ({"do_image_spliting": False}, "do_image_spliting.*do_image_splitting"),
        ({"do_image_splitting": "Flase"}, "do_image_splitting"),
        ({"size": "{1024"}, "size"),
        ({"size": '{"longest":1024}'}, "longest_edge"),
        ({"trust_remote_code": "no"}, "True or False"),
        ({"enable_thinking": "no"}, "True or False"),
        ({"load_in_4bit": True, "load_in_8bit": True}, "not both"),
        ({"peft": "/no/such/adapter"}, "peft=/no/such/adapter"),
        ({"processor": "/no/such/folder"}, "processor=/no/such/folder"),
    ],
    ids=str,
)
def test_a_bad_argument_is_named(checkpoint, arguments, message):
    with pytest.raises(MMADError, match=message):
        MMADHF(**{"pretrained": checkpoint("idefics3")} | arguments)


def test_truncated_weights_are_an_error_of_ours(checkpoint, tmp_path):
    folder = shutil.copytree(checkpoint("idefics3"), tmp_path / "broken")
    (folder / "model.safetensors").write_bytes(b"half a download")
    with pytest.raises(MMADError, match="cannot load pretrained="):
        MMADHF(folder)


@pytest.mark.parametrize("architecture", ["idefics3", "internvl", "qwen3_vl"])
def test_tuning_for_the_cpu_changes_only_rounding(load, checkpoint, architecture):
    backend = load(architecture)
    untouched = AutoModelForImageTextToText.from_pretrained(
        checkpoint(architecture), dtype="float64"
    )
    inputs = backend.processor(
        text=[backend.processor.image_token], images=[QUERY], return_tensors="pt"
    )
    with torch.no_grad():
        torch.testing.assert_close(backend.model(**inputs).logits, untouched(**inputs).logits)


def test_the_quicker_matrix_product_changes_only_rounding():
    model = torch.nn.Sequential(torch.nn.Linear(256, 300), torch.nn.Linear(300, 256, bias=False))
    model.device, model.dtype = torch.device("cpu"), torch.float32
    inputs = torch.randn(7, 2, 256).transpose(0, 1)
    with torch.inference_mode():
        expected = model(inputs)
        tune_for_cpu(model)
        torch.testing.assert_close(model(inputs), expected)


@pytest.mark.parametrize("trains", [False, True])
@pytest.mark.parametrize("transposed", [False, True])
def test_the_quicker_activation_changes_only_rounding(trains, transposed):
    model = torch.nn.Sequential(GELUTanh())
    model.device, model.dtype = torch.device("cpu"), torch.float32
    inputs = torch.randn(700, 500, requires_grad=trains)
    inputs = 4 * (inputs.T if transposed else inputs)
    expected = torch.nn.functional.gelu(inputs, approximate="tanh")
    tune_for_cpu(model)
    with torch.set_grad_enabled(trains):
        torch.testing.assert_close(model(inputs), expected)


def test_a_cpu_gets_float32_whatever_the_checkpoint_has(load, tmp_path):
    saved = load(dtype="bfloat16")
    saved.model.save_pretrained(tmp_path)
    saved.processor.save_pretrained(tmp_path)
    assert MMADHF(str(tmp_path), device="cpu").model.dtype == torch.float32


def test_the_real_smolvlm_tells_images_apart_as_generate_does():
    def shape(colour):
        image = Image.new("RGB", (300, 200), "white")
        ImageDraw.Draw(image).ellipse((80, 30, 220, 170), colour)
        image.info["mmad_id"] = colour
        return image

    backend = MMADHF("HuggingFaceTB/SmolVLM-256M-Instruct", device="cpu", do_image_splitting=False)
    prompts = [
        (shape("red"), "What colour is the circle?"),
        (shape("red"), "What shape is it? Answer in one word."),
        (shape("blue"), "What colour is the circle?"),
    ]
    replies = ask(backend, prompts)
    assert replies[:2] == [generate(backend, prompt) for prompt in prompts[:2]]
    assert "red" in replies[0][0].lower()
    assert "blue" in replies[2][0].lower()
