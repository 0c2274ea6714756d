"""Checkpoints load as trainers leave them, and the run says what was loaded."""

import json
import shutil

import peft
import pytest
import tiny_models
from huggingface_hub import constants
from local_prompts import PROMPTS, QUERY, anonymous, ask, generate
from safetensors.torch import load_file, save_file
from transformers import AutoModelForImageTextToText, AutoProcessor

from mmad_tasks.errors import MMADError
from mmad_tasks.models import description
from mmad_tasks.models.local import MMADHF

FEW = PROMPTS[:4]


def started(arguments):
    """The back end and its description, as on the command line."""
    backend = MMADHF.create_from_arg_string(f"{arguments},device=cpu")
    return backend, description.describe(backend, "mmad_hf", arguments)


def edit(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.fixture
def base(checkpoint, tmp_path):
    return shutil.copytree(checkpoint("qwen2_5_vl"), tmp_path / "base")


@pytest.fixture
def adapter(base, tmp_path):
    tiny_models.with_lora(AutoModelForImageTextToText.from_pretrained(base)).save_pretrained(
        tmp_path / "lora"
    )
    return tmp_path / "lora"


@pytest.fixture
def tuned(base):
    """The adapter's replies, from the model as it was in training."""
    model = tiny_models.with_lora(AutoModelForImageTextToText.from_pretrained(base))
    backend = MMADHF.from_loaded(model.eval(), AutoProcessor.from_pretrained(base))
    return [generate(backend, prompt) for prompt in FEW]


def test_a_bare_adapter_gives_the_replies_of_training(base, adapter, tuned):
    shutil.copy(base / "config.json", adapter)  # As some trainers do.
    backend, model = started(f"pretrained={adapter}")
    plain, plain_model = started(f"pretrained={base}")
    assert ask(backend, FEW) == tuned != ask(plain, FEW)
    assert (model.name, model.base) == (str(adapter), str(base))
    assert model.base_revision == plain_model.revision != model.revision
    assert model.config["model_type"] == "qwen2_5_vl"


def test_an_adapter_whose_base_has_moved(base, adapter, tuned):
    edit(adapter / "adapter_config.json", base_model_name_or_path="/cluster/qwen")
    with pytest.raises(MMADError, match=f"/cluster/qwen.*pretrained=BASE,peft={adapter}"):
        MMADHF(adapter)
    backend, model = started(f"pretrained={base},peft={adapter}")
    assert ask(backend, FEW) == tuned
    assert (model.name, model.base) == (str(adapter), str(base))
    assert model.config["model_type"] == "qwen2_5_vl"


@pytest.mark.skipif(tiny_models.IS_4, reason="this release fixes the cache's place on import")
def test_an_adapter_on_the_hub(base, adapter, tuned, tmp_path, monkeypatch):
    """Both repositories are in the Hub's cache, and the base at a revision of its own."""
    edit(adapter / "adapter_config.json", base_model_name_or_path="lab/base", revision="v1")
    for folder, branch, commit in ((base, "v1", "b" * 40), (adapter, "main", "a" * 40)):
        repository = tmp_path / "hub" / f"models--lab--{folder.name}"
        shutil.copytree(folder, repository / "snapshots" / commit)
        (repository / "refs").mkdir()
        (repository / "refs" / branch).write_text(commit)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    for arguments in ("pretrained=lab/lora", "pretrained=lab/base,revision=v1,peft=lab/lora"):
        backend, model = started(arguments)
        assert ask(backend, FEW) == tuned
        assert (model.name, model.revision) == ("lab/lora", "a" * 40)
        assert (model.base, model.base_revision) == ("lab/base", "b" * 40)
        assert model.config["model_type"] == "qwen2_5_vl"


def renamed(adapter, old, new):
    path = adapter / "adapter_model.safetensors"
    save_file({name.replace(old, new): x for name, x in load_file(path).items()}, path)


def test_an_adapter_that_fits_only_in_part_is_refused(adapter):
    renamed(adapter, "layers.2.", "layers.7.")
    with pytest.raises(MMADError, match="do not fit the base model"):
        MMADHF(adapter)


def test_an_adapter_from_before_transformers_renamed_the_layers(adapter, tuned):
    renamed(adapter, "model.model.visual", "model.visual")
    renamed(adapter, "model.language_model", "model")
    names = ["q_proj", "k_proj", "v_proj", "o_proj", "gate_proj", "up_proj", "down_proj"]
    edit(
        adapter / "adapter_config.json",
        target_modules=[*names, "qkv", "attn.proj", "mlp.0", "mlp.2"],
    )
    assert ask(MMADHF(adapter), FEW) == tuned


def test_an_adapter_that_added_tokens(base, tmp_path):
    processor = AutoProcessor.from_pretrained(base)
    processor.tokenizer.add_tokens(["Defect"])
    model = AutoModelForImageTextToText.from_pretrained(base)
    model.resize_token_embeddings(len(processor.tokenizer), mean_resizing=False)
    model = tiny_models.with_lora(model, modules_to_save=["embed_tokens", "lm_head"]).eval()
    model.save_pretrained(tmp_path / "lora")
    processor.tokenizer.save_pretrained(tmp_path / "lora")
    expected = [generate(MMADHF.from_loaded(model, processor), prompt) for prompt in FEW]
    assert ask(MMADHF(tmp_path / "lora"), FEW) == expected


@pytest.mark.parametrize("part", ["tokenizer", "image_processor", "chat_template"])
def test_an_adapter_that_changed_one_part_of_the_processor(base, adapter, tuned, part):
    processor = AutoProcessor.from_pretrained(base)
    if part != "image_processor":
        processor.chat_template = f"Hi.{processor.chat_template}"
        processor.tokenizer.chat_template = processor.chat_template
    else:
        processor.image_processor.image_mean = [0.1, 0.9, 0.1]
    if part == "chat_template":
        (adapter / "chat_template.jinja").write_text(processor.chat_template)
    else:
        getattr(processor, part).save_pretrained(adapter)
    model = tiny_models.with_lora(AutoModelForImageTextToText.from_pretrained(base)).eval()
    expected = [generate(MMADHF.from_loaded(model, processor), prompt) for prompt in FEW]
    assert ask(MMADHF(adapter), FEW) == expected != tuned


def test_a_named_processor_overrules_a_whole_one(base, tmp_path):
    other = shutil.copytree(base, tmp_path / "other")
    (other / "chat_template.jinja").write_text(f"Hi.{(base / 'chat_template.jinja').read_text()}")
    assert ask(MMADHF(base, processor=other), FEW) == ask(MMADHF(other), FEW)


def test_an_adapter_is_never_applied_twice(base, adapter, tuned):
    assert ask(MMADHF(adapter, peft=f"{adapter}/"), FEW) == tuned
    merged = shutil.copytree(adapter, adapter.parent / "saves" / base.name)
    MMADHF(adapter).model.save_pretrained(merged)
    with pytest.raises(MMADError, match="both a whole model and an adapter"):
        MMADHF(merged)


def test_a_checkpoint_that_lacks_weights_is_refused(base):
    model = tiny_models.with_lora(AutoModelForImageTextToText.from_pretrained(base))
    model.get_base_model().save_pretrained(base.with_name("unmerged"))
    with pytest.raises(MMADError, match=r"lacks \d+ weights"):
        MMADHF(base.with_name("unmerged"), processor=base)


def test_a_soft_prompt_adapter(base, tmp_path):
    config = peft.PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=3)
    model = peft.get_peft_model(AutoModelForImageTextToText.from_pretrained(base), config)
    model.save_pretrained(tmp_path / "soft")
    trained = MMADHF.from_loaded(model, AutoProcessor.from_pretrained(base))
    assert ask(MMADHF(tmp_path / "soft"), FEW) == ask(trained, FEW) != ask(MMADHF(base), FEW)


def test_a_text_that_spells_the_models_image_token_is_refused(base):
    with pytest.raises(MMADError, match="takes for an image"):
        ask(MMADHF(base), [("<|image_pad|>Is it good?", QUERY)])


@pytest.mark.parametrize("with_tokenizer", [False, True])
def test_a_checkpoint_without_a_processor(base, tmp_path, with_tokenizer):
    whole, _ = started(f"pretrained={base}")
    whole.model.save_pretrained(bare := tmp_path / "bare")
    if with_tokenizer:
        whole.processor.tokenizer.save_pretrained(bare)
    with pytest.raises(MMADError, match="processor=NAME"):
        MMADHF(bare)
    backend, model = started(f"pretrained={bare},processor={base}")
    assert ask(backend, FEW) == ask(whole, FEW)

    (base / "chat_template.jinja").write_text((base / "chat_template.jinja").read_text() + " ")
    assert started(f"pretrained={bare},processor={base}")[1].revision != model.revision


def test_a_folder_keeps_the_name_by_which_saved_replies_know_it(base, monkeypatch):
    monkeypatch.setenv("HOME", str(base.parent))
    model = started("pretrained=~/base")[1]
    assert (model.name, model.revision) == ("~/base", description._fingerprint([str(base)]))


def test_a_chat_template_among_the_tokenizers_settings(base):
    expected, template = ask(MMADHF(base), FEW), base / "chat_template.jinja"
    edit(base / "tokenizer_config.json", chat_template=template.read_text())
    template.unlink()
    assert ask(MMADHF(base), FEW) == expected

    edit(base / "tokenizer_config.json", chat_template="{{ messages[0].content }}")
    with pytest.raises(MMADError, match="no chat template that shows images"):
        MMADHF(base)


def test_enable_thinking_reaches_the_template_on_both_paths(base):
    template = base / "chat_template.jinja"
    template.write_text(f"\n{template.read_text()}{{{{ 'abc' if enable_thinking is false }}}}")

    def lengths(argument):
        backend, _ = started(f"pretrained={base}{argument}")
        return {length for _, length, _ in ask(backend, [FEW[0], anonymous(FEW[0])])}

    [usual] = lengths("")
    assert lengths(",enable_thinking=True") == {usual}
    assert lengths(",enable_thinking=False") == {usual + 3}


@pytest.mark.parametrize("bits", [4, 8])
def test_an_adapter_on_quantised_weights(base, adapter, bits, monkeypatch):
    layers = pytest.importorskip("bitsandbytes.nn.modules")
    # Its kernel for such CPUs refuses layers as narrow as the tiny model's.
    monkeypatch.setattr(layers, "has_avx512bf16", lambda: False, raising=False)
    backend, _ = started(f"pretrained={adapter},load_in_{bits}bit=True")
    kind = layers.Linear4bit if bits == 4 else layers.Linear8bitLt
    assert any(isinstance(module, kind) for module in backend.model.modules())
    replies = ask(backend, FEW)
    assert replies != ask(started(f"pretrained={base},load_in_{bits}bit=True")[0], FEW)
    if bits == 4:  # In 8 bits, rounding depends on the rest of the batch.
        assert replies == [generate(backend, prompt) for prompt in FEW]
