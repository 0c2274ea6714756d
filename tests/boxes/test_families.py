import pytest

from mmad_tasks.boxes.families import family_of

NAMES = {
    ("Qwen2-VL", "1000"): ["Qwen/Qwen2-VL-7B-Instruct", "qwen2_vl", "Qwen2VL-2B"],
    ("Qwen2.5-VL", "pixels"): [
        "Qwen/Qwen2.5-VL-3B-Instruct-GPTQ",
        "qwen2_5_vl",
        "qwen2.5vl:7b",
        "accounts/fireworks/models/qwen2p5-vl-32b-instruct",
        "/runs/gemini/Qwen25VL-grpo1/",
        "/runs/qwen3-vl/qwen2.5-vl-sft/checkpoint-500",
        r"C:\internvl\Qwen2.5-VL-7B",
        "/cache/hub/models--Qwen--Qwen2.5-VL-7B/snapshots/abc",
    ],
    ("Qwen3-VL", "1000"): ["Qwen/Qwen3-VL-30B-A3B-Thinking", "qwen3-vl:8b", "QWEN3-VL-PLUS"],
    ("Qwen3.5 and later", "1000"): ["Qwen/Qwen3.5-9B", "qwen3_5", "Qwen3.8-Flash-Next"],
    ("AD-Copilot", "pixels"): ["AD-Copilot-Thinking", "ad_copilot-qwen2.5-vl"],
    ("MiMo-VL", "pixels"): ["XiaomiMiMo/MiMo-VL-7B-RL"],
    ("InternVL", "1000"): ["OpenGVLab/InternVL2_5-8B", "InternVL3_5-GPT-OSS-20B-A4B"],
    ("GLM-4.1V and later", "1000"): ["zai-org/GLM-4.1V-9B-Thinking", "glm-4.5v"],
    ("MiniCPM-V", "1000"): ["openbmb/MiniCPM-V-4_5", "openbmb/MiniCPM-o-2_6"],
    ("DeepSeek-VL2", "1000"): ["deepseek-ai/deepseek-vl2-tiny"],
    ("Seed-VL", "1000"): ["doubao-1-5-thinking-vision-pro", "Seed1.5-VL"],
    ("Kimi-VL", "unit"): ["moonshotai/Kimi-VL-A3B-Instruct"],
    ("Gemini", "1000_yx"): ["models/gemini-2.5-pro", "google/Gemini-3-Flash"],
    ("GPT", "1000"): ["openai/gpt-4o", "GPT-5.1", "gpt-4.1-mini", "chatgpt-4o-latest", "o4-mini"],
    ("Claude", "pixels"): ["claude-sonnet-4-5", "us.anthropic.claude-3-5-sonnet-20241022-v2:0"],
}


@pytest.mark.parametrize(
    ("name", "expected"), [(name, family) for family, names in NAMES.items() for name in names]
)
def test_family_by_name(name, expected):
    family = family_of(name, None)
    assert (family.name, family.box_format) == expected


@pytest.mark.parametrize(
    "name",
    [
        *["", "qwen-grpo1", "Marco-o1", "AnomalyGPT", "MiniGPT-4", "mini-gpt-4", "gpt4all"],
        *["openai/gpt-oss-20b", "llava-onevision-qwen2-7b-ov", "llava-hf/llava-1.5-7b-hf"],
        *["THUDM/glm-4v-9b", "glm4v", "google/gemma-3-4b-it", "paligemma-3b", "Mini-Gemini-7B"],
        *["Qwen/Qwen3-8B", "Qwen2.5-7B", "qwen-vl-max", "deepseek-vl-7b-chat", "MiniCPM-V-2"],
        *["/models/qwen2.5-vl/my-inspector", "qwen2-vl-distilled-from-qwen2.5-vl", "run-seed-1"],
        "/cache/models--gemini-lab--inspector/snapshots/abc",
    ],
)
def test_look_alike_and_ambiguous_names_are_unknown(name):
    assert family_of(name, None) is None


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        ({"model_type": "qwen2_vl"}, "Qwen2-VL"),
        ({"model_type": "qwen2_5_vl"}, "Qwen2.5-VL"),
        ({"architectures": ["Qwen2_5_VLForConditionalGeneration"]}, "Qwen2.5-VL"),
        ({"model_type": "qwen3_vl_moe"}, "Qwen3-VL"),
        ({"model_type": "qwen3_5_moe"}, "Qwen3.5 and later"),
        ({"model_type": "internvl_chat", "llm_config": {"model_type": "qwen2"}}, "InternVL"),
        ({"model_type": "glm4v"}, "GLM-4.1V and later"),
        ({"model_type": "deepseek_vl_v2"}, "DeepSeek-VL2"),
        ({"model_type": "kimi_vl"}, "Kimi-VL"),
        ({"model_type": "minicpmv", "version": 4.5}, "MiniCPM-V"),
        ({"model_type": "minicpmv", "version": 2.0}, None),
        ({"model_type": "chatglm"}, None),
        ({"model_type": "llava_onevision"}, None),
        ({"model_type": "idefics3"}, None),
        ({"hidden_size": 8}, "Gemini"),
    ],
)
def test_a_config_that_states_an_architecture_beats_the_name(config, expected):
    family = family_of("/runs/gemini-distilled", config)
    assert (family and family.name) == expected


def test_only_families_with_no_format_of_their_own_get_a_hint():
    hints = {name: family_of(names[0], None).hint for (name, _), names in NAMES.items()}
    assert {name: hint.format(width=532, height=392) for name, hint in hints.items() if hint} == {
        "GPT": "Give each box as [x1, y1, x2, y2] on a grid from 0 to 1000.",
        "Claude": "Give each box as [x1, y1, x2, y2] in pixels of the 532x392 image.",
    }
