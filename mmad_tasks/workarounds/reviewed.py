"""The host's back ends whose faults `back_ends.py` covers: those of lmms-eval 0.7.3."""

from typing import Any

from mmad_tasks.errors import notice_once

_CHAT = """
    _chat_base aero_realtime_vllm async_hf_model async_openai bagel_lmms_engine baichuan_omni
    fastvideo gemini huggingface internvl_hf lfm2_5_vl litellm llava_hf llava_onevision1_5
    llava_onevision2 longvila minicpm_o nanovlm neo_ov omnivinci openai phi4_multimodal
    qwen2_5_omni qwen2_5_vl qwen3_5 qwen3_omni qwen3_vl sglang thyme vllm vllm_generate
"""
_SIMPLE = """
    aero aria audio_flamingo_3 auroracap bagel bagel_unig2u baichuan_omni batch_gpt4 cambrian
    cambrians cambrians_vsc cambrians_vsc_streaming cambrians_vsr claude cogvlm2 cosmos_wm
    diffusers_wm_base dummy egogpt from_log fuyu gemini gemma3 gemma4 generation_api glm4v
    gpt4o_audio gpt4v idefics2 illume_plus instructblip internvideo2 internvideo2_5 internvl
    internvl2 internvl3 internvl3_5 kimi_audio litellm llama4_scout llama_vid llama_vision llava
    llava_hf llava_onevision llava_onevision1_5 llava_onevision_moviechat llava_sglang llava_vid
    longva ltx_video magi1_wm mantis minicpm_o minicpm_v minimonkey mistral3_vl mmada moviechat
    mplug_owl_video ola omnivinci openai oryx ovis_u1 penguinvl phi3v phi4_multimodal plm
    qwen2_5_omni qwen2_5_vl qwen2_5_vl_interleave qwen2_audio qwen2_vl qwen3_5 qwen3_omni
    qwen3_vl qwen_image_edit qwen_vl qwen_vl_api reka ross sam3 slime srt_api tinyllava
    uni_moe_2_omni video_chatgpt video_llava video_salmonn_2 videochat2 videochat_flash
    videollama3 vila vita vllm vora vqtoken wan2_1_t2i wan2_1_t2v wan2_2 wan2_2_t2v whisper
    whisper_vllm xcomposer2_4KHD xcomposer2d5
"""
REVIEWED = {f"lmms_eval.models.chat.{name}" for name in _CHAT.split()} | {
    f"lmms_eval.models.simple.{name}" for name in _SIMPLE.split()
}


def notice_if_unreviewed(lm: Any) -> None:
    module = type(lm).__module__
    if module.startswith("lmms_eval.") and module not in REVIEWED:
        notice_once(
            f"The back end {module} is newer than those that mmad-tasks has been checked against. "
            "Make sure that it shows the model every image of a request: some keep only one."
        )
