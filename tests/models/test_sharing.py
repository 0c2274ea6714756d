"""mmad_hf gives the replies of one plain `generate` call a question, with less work."""

import pytest
import torch
from accelerate import cpu_offload
from local_prompts import (
    PROMPTS,
    QUERY,
    QUESTIONS,
    REFERENCE,
    anonymous,
    ask,
    calls,
    generate,
    picture,
)
from tiny_models import IS_4
from torch.utils.flop_counter import FlopCounterMode
from transformers import AttentionInterface
from transformers.integrations.sdpa_attention import sdpa_attention_forward

from mmad_tasks.errors import MMADError
from mmad_tasks.models.local import architectures
from mmad_tasks.models.local.answering import MAX_GROUP
from mmad_tasks.models.local.architectures import TESTED
from mmad_tasks.models.local.forked import Forked
from mmad_tasks.models.local.versions import IS_OLD


def exact(load, architecture, **arguments):
    """float64 rules out near ties. The kernel for a mixture of experts does not take it."""
    return load(architecture, dtype="float32" if "moe" in architecture else "float64", **arguments)


@pytest.mark.parametrize("architecture", TESTED)
def test_sharing_gives_the_replies_of_generate(load, architecture):
    if architecture == "smolvlm" and IS_OLD and not IS_4:
        pytest.skip("these releases fail on the tiny model in plain generate")
    backend = exact(load, architecture)
    expected = [generate(backend, prompt) for prompt in PROMPTS]
    assert len({text for text, _, _ in expected}) > 10
    assert len({length for _, _, length in expected}) > 2 or IS_OLD  # Its weights differ.

    assert ask(backend, PROMPTS) == expected
    backend.batch_size = 4  # And with what the first round left in the caches.
    assert ask(backend, PROMPTS[::-1]) == expected[::-1]
    assert backend.answerer.sharing.stems


@pytest.mark.parametrize("architecture", ["llava", "llava_onevision", "qwen3_5", "gemma3"])
def test_an_architecture_shares_even_if_nothing_is_known_of_it(load, architecture, monkeypatch):
    monkeypatch.setattr(architectures, "TESTED", {})
    backend, prompts = exact(load, architecture, batch_size=3), PROMPTS[:7] + PROMPTS[10:13]
    assert ask(backend, prompts) == [generate(backend, prompt) for prompt in prompts]
    assert len(backend.answerer.sharing.stems) == 4


@pytest.mark.parametrize("fault", ["silent", "loud"])
def test_an_untested_model_that_cannot_share_falls_back(load, warnings, fault):
    backend = load("llava")
    expected = [generate(backend, prompt) for prompt in PROMPTS[:5]]

    def spoil_continuations(_, arguments, keywords):
        positions = keywords.get("position_ids")
        if positions is not None and positions.shape[1] > 1 and positions[0, 0] > 0:
            keywords["position_ids"] = positions + {"silent": 1}[fault]

    backend.model.model.language_model.register_forward_pre_hook(
        spoil_continuations, with_kwargs=True
    )
    assert ask(backend, PROMPTS[:5]) == expected
    [warning] = warnings
    assert ("changes this model's logits" if fault == "silent" else "fails") in warning


@pytest.mark.parametrize(
    "architecture", ["qwen3_5", "gemma3", "gemma4", "llava_onevision", "glm4v"]
)
def test_sharing_takes_a_third_of_the_multiplications(load, architecture):
    """Prompts of MMAD's shape: instructions, a reference, a query and five questions."""
    backend, queries = load(architecture), [picture(seed, 130, 70) for seed in (10, 11)]
    prompts = [
        ("Inspect it. " * 8, REFERENCE, "Query: ", query, f"Answer. {n}: {QUESTIONS[2]}")
        for query in queries
        for n in range(5)
    ]
    backend.model.requires_grad_(False)
    with FlopCounterMode(display=False) as ours:
        ask(backend, prompts, max_new_tokens=2)
    with FlopCounterMode(display=False) as plain:
        ask(backend, [anonymous(prompts[0])], max_new_tokens=2)
    assert 3 * ours.get_total_flops() < len(prompts) * plain.get_total_flops()


@pytest.mark.parametrize("architecture", ["qwen2_5_vl", "qwen3_5"])
def test_a_question_before_the_images_still_reuses_their_features(load, architecture):
    backend = load(architecture)
    prompts = [(question, QUERY, "against", REFERENCE) for question in QUESTIONS]
    expected = [generate(backend, prompt) for prompt in prompts]
    seen = calls(backend.model.model.visual)
    assert ask(backend, prompts) == expected
    assert len(seen) == 2


@pytest.mark.parametrize("architecture", ["qwen2_5_vl", "qwen3_5", "llava"])
def test_an_images_next_question_reads_only_its_own_text(load, architecture):
    backend = load(architecture)
    expected = generate(backend, PROMPTS[1])
    ask(backend, PROMPTS[:1])
    ask(backend, PROMPTS[3:4])
    read = calls(backend.model)
    assert ask(backend, PROMPTS[1:2]) == [expected]
    assert read[0]["input_ids"].numel() < len(QUESTIONS[1]) + 15


def test_a_model_loaded_for_an_attention_without_masks_shares(load):
    """As FlashAttention is. The vision tower keeps it."""
    users = set()

    def without_masks(module, query, key, value, attention_mask, **arguments):
        assert attention_mask is None
        users.add(type(module).__name__)
        return sdpa_attention_forward(module, query, key, value, None, **arguments)

    AttentionInterface.register("without_masks", without_masks)
    backend = load(attn_implementation="without_masks")
    replies = ask(backend, PROMPTS[:5])
    assert users == {"Qwen2_5_VLVisionAttention"}
    assert replies == [generate(backend, prompt) for prompt in PROMPTS[:5]]


def with_room_for(rows, backend):
    """Memory runs out where a step of writing has more replies than that."""

    def check(_, __, inputs):
        if len(inputs["input_ids"]) > rows:
            raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")

    backend.model.register_forward_pre_hook(check, with_kwargs=True)


@pytest.mark.parametrize(
    ("form", "rows", "left"), [(tuple, 5, 2), (tuple, 1, 1), (anonymous, 3, 2)]
)
def test_running_out_of_memory_halves_the_batch(load, form, rows, left):
    backend = load("gemma3", batch_size="auto")
    assert isinstance(backend.answerer.sharing, Forked)
    backend.batch_size, prompts = 4, [form(prompt) for prompt in PROMPTS[:9]]
    expected = ask(load("gemma3"), prompts, eos_token_id=0, max_new_tokens=3)
    with_room_for(rows, backend)
    assert ask(backend, prompts, eos_token_id=0, max_new_tokens=3) == expected
    assert backend.batch_size == left


def test_a_request_that_cannot_fit_names_the_fix(load):
    with_room_for(0, backend := load(batch_size=2))
    with pytest.raises(MMADError, match="MMAD_MAX_PIXELS"):
        ask(backend, PROMPTS[:5])


@pytest.mark.parametrize(
    "arguments",
    [{"cache_gib": 0}, {"cache_gib": 1e-4}, {"attn_implementation": "eager", "batch_size": "3"}],
    ids=str,
)
def test_settings_do_not_change_replies(load, arguments):
    backend = load(dtype="float32", **arguments)
    assert ask(backend, PROMPTS[:7]) == [generate(backend, prompt) for prompt in PROMPTS[:7]]
    assert backend.answerer.sharing.stems.currsize <= arguments.get("cache_gib", 2) * 2**30 / 2


@pytest.mark.parametrize("architecture", ["internvl", "qwen2_5_vl", "gemma3"])
def test_a_model_that_accelerate_dispatches_shares_too(load, architecture):
    backend = load(architecture, device_map="auto")
    expected = [generate(backend, prompt) for prompt in PROMPTS[:5]]
    cpu_offload(backend.model, backend.device)  # The hooks of a model too large for a GPU.
    assert ask(backend, PROMPTS[:5]) == expected


def test_shared_work_is_done_once_even_across_calls(load):
    backend = load()
    seen, read = calls(backend.model.model.visual), calls(backend.model)
    prompts = PROMPTS[:7]
    lengths = [length for _, length, _ in ask(backend, prompts[:5], max_new_tokens=1)]
    assert len(read) == 2
    assert read[0]["input_ids"].numel() < lengths[0] + len("".join(QUESTIONS)) + 40

    ask(backend, prompts[5:], max_new_tokens=1)
    assert backend.processor.decode(read[-1]["input_ids"][0]).startswith("<|vision_end|>Query: ")
    assert len(seen) == 5


def test_many_questions_of_one_image_read_it_once(load):
    backend = load()
    prompts = [(QUERY, f"{number}?") for number in range(MAX_GROUP + 2)]
    expected = [generate(backend, prompt) for prompt in prompts[-3:]]
    read = calls(backend.model)
    assert ask(backend, prompts)[-3:] == expected
    assert sum("pixel_values" in call for call in read) == 1


def test_finished_replies_leave_the_batch(load):
    backend = load(batch_size=2)
    read = calls(backend.model)
    lengths = [length for _, _, length in ask(backend, PROMPTS[:5])]
    widths = [call["input_ids"].numel() for call in read[2:]]
    assert min(lengths) < max(lengths) - 1
    assert widths == [sum(n > step for n in lengths) for step in range(len(widths))]


@pytest.mark.parametrize("architecture", ["idefics3", "qwen2_5_vl", "llava"])
def test_the_hosts_own_images_take_the_plain_path_in_batches(load, architecture):
    backend = load(architecture, batch_size=3)
    prompts = [*map(anonymous, PROMPTS[2:4] + PROMPTS[10:11]), PROMPTS[0], PROMPTS[12]]
    assert ask(backend, prompts) == [generate(backend, prompt) for prompt in prompts]
