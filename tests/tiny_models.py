"""Tiny checkpoints with random weights, saved with their processors. Nothing is downloaded.

The weights are large, so that a wrong position or a wrong image changes the tokens.
"""

from pathlib import Path

import torch
import transformers as hf
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

IS_4 = hf.__version__.startswith("4.")
END = "<|im_end|>"
TEXT = {
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": 3,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "max_position_embeddings": 32768,
}
VISION = {
    "hidden_size": 16,
    "intermediate_size": 32,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
}
QWEN_VISION = {
    "hidden_size": 16,
    "intermediate_size": 32,
    "depth": 2,
    "num_heads": 2,
    "out_hidden_size": 32,
}
EXPERTS = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 16}
# The window is longer than the tests' shortest prompts, and shorter than the others.
GEMMA = {
    "head_dim": 16,
    "sliding_window": 48,
    "layer_types": ["sliding_attention", "full_attention", "sliding_attention"],
    "tie_word_embeddings": False,
}


def tiny_checkpoint(model_type: str, folder: Path) -> Path:
    name = {"idefics3": "smolvlm", "smolvlm": "smolvlm2"}.get(model_type, model_type)
    return globals()[f"tiny_{name}"](folder)


def tiny_smolvlm(folder: Path) -> Path:
    """SmolVLM-256M's architecture, which transformers calls Idefics3."""
    return _smol(folder, hf.Idefics3Config, hf.Idefics3Processor, hf.Idefics3ImageProcessor)


def tiny_smolvlm2(folder: Path) -> Path:
    video = {"video_processor": hf.SmolVLMVideoProcessor()}
    return _smol(folder, hf.SmolVLMConfig, hf.SmolVLMProcessor, hf.SmolVLMImageProcessor, **video)


def tiny_qwen2_vl(folder: Path) -> Path:
    vision = {"embed_dim": 16, "hidden_size": 32, "depth": 1, "num_heads": 2}
    video = hf.Qwen2VLVideoProcessor()
    return _qwen(folder, hf.Qwen2VLConfig, hf.Qwen2VLProcessor, video, vision)


def tiny_qwen2_5_vl(folder: Path) -> Path:
    vision = QWEN_VISION | {"fullatt_block_indexes": [1], "window_size": 56}
    video = hf.Qwen2VLVideoProcessor()
    return _qwen(folder, hf.Qwen2_5_VLConfig, hf.Qwen2_5_VLProcessor, video, vision)


def tiny_qwen3_vl(folder: Path) -> Path:
    return _qwen3(folder, hf.Qwen3VLConfig)


def tiny_qwen3_vl_moe(folder: Path) -> Path:
    return _qwen3(folder, hf.Qwen3VLMoeConfig, **EXPERTS)


def tiny_qwen3_5(folder: Path) -> Path:
    return _qwen3_5(folder, hf.Qwen3_5Config)


def tiny_qwen3_5_moe(folder: Path) -> Path:
    return _qwen3_5(folder, hf.Qwen3_5MoeConfig, **EXPERTS, shared_expert_intermediate_size=16)


def tiny_glm4v(folder: Path) -> Path:
    tokens = {
        "image_token": "<|image|>",
        "video_token": "<|video|>",
        "image_start_token": "<|begin_of_image|>",
        "image_end_token": "<|end_of_image|>",
        "video_start_token": "<|begin_of_video|>",
        "video_end_token": "<|end_of_video|>",
    }
    tokenizer = _tokenizer(**tokens)
    config = hf.Glm4vConfig(
        text_config=_text(tokenizer, **_rope([2, 1, 1], partial_rotary_factor=0.5)),
        vision_config=QWEN_VISION | {"image_size": 56},
        **_ids(tokenizer, tokens),
    )
    sizes = {"shortest_edge": 56**2, "longest_edge": 200**2}
    processor = hf.Glm4vProcessor(
        image_processor=hf.Glm4vImageProcessor(size=sizes),
        tokenizer=tokenizer,
        video_processor=hf.Glm4vVideoProcessor(),
        chat_template=_template("<|begin_of_image|><|image|><|end_of_image|>"),
    )
    return _save(folder, config, processor)


def tiny_gemma3(folder: Path) -> Path:
    tokens = {"boi_token": "<boi>", "eoi_token": "<eoi>", "image_token": "<image_soft_token>"}
    tokenizer = _tokenizer(**tokens)
    ids = {name.replace("_id", "_index"): x for name, x in _ids(tokenizer, tokens).items()}
    config = hf.Gemma3Config(
        text_config=_text(tokenizer, **GEMMA, query_pre_attn_scalar=4),
        vision_config=VISION | {"image_size": 32, "patch_size": 8, "vision_use_head": False},
        mm_tokens_per_image=4,
        tie_word_embeddings=False,
        **ids,
    )
    processor = hf.Gemma3Processor(
        image_processor=hf.Gemma3ImageProcessor(size={"height": 32, "width": 32}),
        tokenizer=tokenizer,
        image_seq_length=4,
        chat_template=_template("\n<boi>"),  # This line break merges with the processor's.
    )
    return _save(folder, config, processor)


def tiny_gemma4(folder: Path) -> Path:
    tokens = {"boi_token": "<boi>", "eoi_token": "<eoi>", "image_token": "<|image|>"}
    tokens |= {"boa_token": "<boa>", "audio_token": "<|audio|>", "video_token": "<|video|>"}
    tokenizer = _tokenizer(**tokens, eoa_token="<eoa>")
    text = GEMMA | {
        "num_hidden_layers": 4,
        "layer_types": ["sliding_attention", "full_attention"] * 2,
        "num_kv_shared_layers": 2,
        "global_head_dim": 16,
        "use_bidirectional_attention": "vision",
        "vocab_size_per_layer_input": len(tokenizer),
        "hidden_size_per_layer_input": 4,
    }
    vision = {
        "num_key_value_heads": 2,
        "head_dim": 8,
        "patch_size": 2,
        "position_embedding_size": 64,
    }
    config = hf.Gemma4Config(
        text_config=_text(tokenizer, **text),
        vision_config=VISION | vision,
        tie_word_embeddings=False,
        **_ids(tokenizer, tokens),
    )
    processor = hf.Gemma4Processor(
        feature_extractor=hf.Gemma4AudioFeatureExtractor(),
        image_processor=hf.Gemma4ImageProcessor(patch_size=2, max_soft_tokens=70),
        tokenizer=tokenizer,
        video_processor=hf.Gemma4VideoProcessor(),
        chat_template=_template("<|image|>"),
    )
    return _save(folder, config, processor)


def tiny_llava_onevision(folder: Path) -> Path:
    tokenizer = _tokenizer(image_token="<image>", video_token="<video>")
    grids = {"image_grid_pinpoints": [[16, 32], [32, 16], [32, 32]]}
    processor = hf.LlavaOnevisionProcessor(
        image_processor=hf.LlavaOnevisionImageProcessor(size={"height": 16, "width": 16}, **grids),
        tokenizer=tokenizer,
        video_processor=hf.LlavaOnevisionVideoProcessor(),
        num_image_tokens=4,
        vision_feature_select_strategy="full",
        chat_template=_template("<image>"),
    )
    vision = {"model_type": "siglip_vision_model", "image_size": 16, "patch_size": 8}
    config = hf.LlavaOnevisionConfig(
        text_config=_text(tokenizer, model_type="qwen2"),
        vision_config=VISION | vision | {"vision_use_head": False},
        image_token_index=tokenizer.image_token_id,
        video_token_index=tokenizer.video_token_id,
        **grids,
    )
    return _save(folder, config, processor)


def tiny_internvl(folder: Path) -> Path:
    tokenizer = _tokenizer(
        start_image_token="<img>",
        end_image_token="</img>",
        context_image_token="<IMG_CONTEXT>",
        video_token="<video>",
    )
    processor = hf.InternVLProcessor(
        image_processor=hf.GotOcr2ImageProcessor(size={"height": 32, "width": 32}, max_patches=4),
        tokenizer=tokenizer,
        video_processor=hf.InternVLVideoProcessor(),
        image_seq_length=4,
        chat_template=_template("<IMG_CONTEXT>\n"),
    )
    config = hf.InternVLConfig(
        text_config=_text(tokenizer, model_type="qwen2"),
        vision_config=VISION | {"image_size": [32, 32], "patch_size": [8, 8]},
        image_token_id=tokenizer.context_image_token_id,
        image_seq_length=4,
    )
    return _save(folder, config, processor)


def tiny_llava(folder: Path) -> Path:
    """An architecture that mmad_hf does not know."""
    tokenizer = _tokenizer(image_token="<image>")
    processor = hf.LlavaProcessor(
        image_processor=hf.CLIPImageProcessor(size={"shortest_edge": 16}, crop_size=16),
        tokenizer=tokenizer,
        patch_size=8,
        num_additional_image_tokens=1,
        vision_feature_select_strategy="default",
        chat_template=_template("<image>"),
    )
    config = hf.LlavaConfig(
        text_config=_text(tokenizer, model_type="llama"),
        vision_config=VISION | {"image_size": 16, "patch_size": 8},
        image_token_id=tokenizer.image_token_id,
        vision_feature_layer=-1,
    )
    return _save(folder, config, processor)


def with_lora(model, **settings):
    """An adapter on every linear layer, the vision tower's too, as if it had been trained."""
    from peft import LoraConfig, get_peft_model

    with torch.random.fork_rng():
        torch.manual_seed(1)
        lora = LoraConfig(
            r=2, lora_alpha=2, target_modules="all-linear", init_lora_weights=False, **settings
        )
        return get_peft_model(model, lora)


def _smol(folder, config_class, processor_class, image_processor_class, **parts):
    tokenizer = _tokenizer(
        image_token="<image>",
        fake_image_token="<fake_token_around_image>",
        global_image_token="<global-img>",
        end_of_utterance_token="<end_of_utterance>",
    )
    sizes = {"size": {"longest_edge": 64}, "max_image_size": {"longest_edge": 32}}
    processor = processor_class(
        image_processor=image_processor_class(**sizes),
        tokenizer=tokenizer,
        image_seq_len=4,
        chat_template=_template("<image>"),
        **parts,
    )
    config = config_class(
        text_config=_text(tokenizer, model_type="llama"),
        vision_config=VISION | {"image_size": 32, "patch_size": 8},
        image_token_id=tokenizer.image_token_id,
        pad_token_id=tokenizer.pad_token_id,
        scale_factor=2,
    )
    return _save(folder, config, processor)


def _qwen3(folder, config_class, **text):
    vision = QWEN_VISION | {"deepstack_visual_indexes": [0, 1], "num_position_embeddings": 16}
    video = hf.Qwen3VLVideoProcessor()
    return _qwen(folder, config_class, hf.Qwen3VLProcessor, video, vision, head_dim=16, **text)


def _qwen3_5(folder, config_class, **text):
    text |= _rope([2, 1, 1], partial_rotary_factor=0.5) | {
        "layer_types": ["linear_attention", "full_attention", "full_attention"],
        "linear_key_head_dim": 8,
        "linear_value_head_dim": 8,
        "linear_num_key_heads": 2,
        "linear_num_value_heads": 2,
    }
    vision, video = QWEN_VISION | {"num_position_embeddings": 16}, hf.Qwen3VLVideoProcessor()
    return _qwen(folder, config_class, hf.Qwen3VLProcessor, video, vision, head_dim=16, **text)


def _qwen(folder, config_class, processor_class, video_processor, vision, **text):
    tokens = {
        "image_token": "<|image_pad|>",
        "video_token": "<|video_pad|>",
        "vision_start_token": "<|vision_start|>",
        "vision_end_token": "<|vision_end|>",
    }
    tokenizer = _tokenizer(**tokens)
    config = config_class(
        text_config=_text(tokenizer, **_rope([4, 2, 2]) | text),
        vision_config=vision,
        **_ids(tokenizer, tokens),
    )
    processor = processor_class(
        image_processor=hf.Qwen2VLImageProcessor(
            patch_size=config.vision_config.patch_size, min_pixels=56**2, max_pixels=160**2
        ),
        tokenizer=tokenizer,
        video_processor=video_processor,
        chat_template=_template("<|vision_start|><|image_pad|><|vision_end|>"),
    )
    return _save(folder, config, processor)


def _rope(sections, **settings):
    """A small base turns every axis fast enough for its positions to matter in a short prompt."""
    rope, settings = (
        {"rope_type": "default", "mrope_section": sections},
        settings | {"rope_theta": 20.0},
    )
    if IS_4:
        return {"rope_scaling": rope, **settings}
    return {"rope_parameters": rope | settings}


def _ids(tokenizer, tokens):
    return {f"{name}_id": tokenizer.convert_tokens_to_ids(text) for name, text in tokens.items()}


def _tokenizer(**image_tokens):
    """One token for each printable ASCII character, so that replies differ if tokens do."""
    characters = [chr(code) for code in range(33, 127)] + ["Ġ", "Ċ"]  # Space and new line.
    merges = [("Ċ", "Ċ")] if "boi_token" in image_tokens else []  # As Gemma has.
    vocabulary = {text: i for i, text in enumerate(characters + [a + b for a, b in merges])}
    core = Tokenizer(models.BPE(vocabulary, merges))
    core.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    core.decoder = decoders.ByteLevel()
    core.add_special_tokens(["<|im_start|>", "<think>", "</think>"])
    # Before release 5, Qwen's processors insist on their own class.
    kind = (
        hf.Qwen2TokenizerFast
        if IS_4 and "vision_end_token" in image_tokens
        else hf.PreTrainedTokenizerFast
    )
    return kind(
        model_input_names=["input_ids", "attention_mask"],
        unk_token=None,
        tokenizer_object=core,
        eos_token=END,
        pad_token="<pad>",
        extra_special_tokens=image_tokens,
    )


def _template(image):
    return (
        "{% for turn in messages %}<|im_start|>{{ turn.role }}: {% for part in turn.content %}"
        "{{ part.text if part.type == 'text' else " + repr(image) + " }}{% endfor %}" + END
    ) + "{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant:{% endif %}"


def _text(tokenizer, **settings):
    ids = {"eos_token_id": tokenizer.eos_token_id, "pad_token_id": tokenizer.pad_token_id}
    return TEXT | ids | {"vocab_size": len(tokenizer), "bos_token_id": None} | settings


def _save(folder, config, processor):
    with torch.random.fork_rng():
        torch.manual_seed(0)
        model = hf.AutoModelForImageTextToText.from_config(config)
        for name, weight in model.named_parameters():
            if name.endswith("A_log"):  # A recurrent layer's memory, which is short by default.
                torch.nn.init.constant_(weight, -4)
            if name.endswith("q_norm.weight"):  # Or attention is too even to tell prompts apart.
                weight.data += 1
            if weight.ndim > 1:
                torch.nn.init.normal_(weight, std=1.5 / weight[0].numel() ** 0.5)
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    return folder
