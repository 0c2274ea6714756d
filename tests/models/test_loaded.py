"""A model in memory is evaluated as it is now, and handed back as it was."""

import copy

import peft
import pytest
import tiny_models
import torch
from local_prompts import PROMPTS, QUERY, anonymous, ask, generate
from transformers import AutoModelForImageTextToText, AutoProcessor

from mmad_tasks.models.local import MMADHF
from mmad_tasks.models.local.asker import LocalAsker


def state(model):
    modules = [(name, module, module.training) for name, module in model.named_modules()]
    weights = [
        (x.data_ptr(), x.stride(), x.requires_grad, x.sum().item()) for x in model.parameters()
    ]
    return modules, weights, model.generation_config.to_dict(), model.config.to_dict()


@pytest.mark.parametrize("architecture", ["idefics3", "qwen2_5_vl"])
def test_a_model_in_training_is_evaluated_as_it_is_now(checkpoint, architecture):
    processor = AutoProcessor.from_pretrained(checkpoint(architecture))
    model = AutoModelForImageTextToText.from_pretrained(checkpoint(architecture)).double()
    model.gradient_checkpointing_enable()
    model.config.use_cache = model.generation_config.use_cache = False
    model = tiny_models.with_lora(model, lora_dropout=0.5).train()
    model.get_input_embeddings().eval()
    backend, prompts = MMADHF.from_loaded(model, processor), [*PROMPTS[:4], anonymous(PROMPTS[0])]

    rounds = []
    for _ in range(2):
        before = state(model)
        rounds.append(ask(backend, prompts))
        assert state(model) == before
        merged = MMADHF.from_loaded(copy.deepcopy(model).merge_and_unload().eval(), processor)
        assert rounds[-1] == [generate(merged, prompt) for prompt in prompts]

        inputs = processor(
            text=[processor.image_token + "abc"], images=[QUERY], return_tensors="pt"
        )
        model(**inputs).logits.square().mean().backward()
        torch.optim.Adam([x for x in model.parameters() if x.requires_grad], lr=0.1).step()
    assert rounds[0] != rounds[1]


def test_a_soft_prompt_is_not_left_out(checkpoint):
    processor = AutoProcessor.from_pretrained(checkpoint("llava"))
    model = AutoModelForImageTextToText.from_pretrained(checkpoint("llava"))
    without = ask(MMADHF.from_loaded(model, processor), PROMPTS[12:14])
    sizes = {"token_dim": 32, "num_layers": 3, "num_attention_heads": 2}
    tuning = peft.PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=40, **sizes)
    backend = MMADHF.from_loaded(peft.get_peft_model(model, tuning), processor)
    assert ask(backend, PROMPTS[12:14]) != without


def test_an_object_of_the_callers_outlives_the_hosts_cleaning(load):
    backend = load()
    first = ask(backend, PROMPTS[:2])
    backend.clean()
    assert ask(backend, PROMPTS[:2]) == first


@pytest.mark.parametrize(
    ("architecture", "arguments", "seen"),
    [
        ("qwen2_5_vl", {}, (140, 56)),
        ("qwen2_5_vl", {"max_pixels": 4000}, (84, 28)),
        ("qwen3_vl", {}, (130, 60)),
        ("idefics3", {}, (130, 60)),
    ],
)
def test_the_size_that_the_model_sees(load, architecture, arguments, seen):
    assert LocalAsker(load(architecture, **arguments)).seen_size((130, 60)) == seen
