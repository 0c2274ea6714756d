"""mmad_hf on a GPU, against plain `generate`, and against vLLM if it is installed.

The model is a Qwen2.5-VL of the 7B shape with random weights, so nothing is downloaded.
It needs about 24 GB of GPU memory: python -m benchmarks.gpu [--batch_size 8] [--tiny]
"""

import argparse
import gc
import importlib.util
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from more_itertools import flatten, take
from PIL import Image
from transformers import AutoConfig, AutoModelForImageTextToText, AutoProcessor
from transformers.utils import is_flash_attn_2_available

from benchmarks.inputs import photo
from benchmarks.turns import speed_up, timed
from mmad_tasks.models.local import MMADHF
from tests.tiny_models import tiny_qwen2_5_vl

TEXT = {
    "hidden_size": 3584,
    "intermediate_size": 18944,
    "num_hidden_layers": 28,
    "layer_types": ["full_attention"] * 28,
    "num_attention_heads": 28,
    "num_key_value_heads": 4,
    "vocab_size": 152064,
    "rope_parameters": {"rope_type": "default", "rope_theta": 1e6, "mrope_section": [16, 24, 24]},
}
VISION = {
    "hidden_size": 1280,
    "intermediate_size": 3420,
    "depth": 32,
    "num_heads": 16,
    "out_hidden_size": 3584,
    "fullatt_block_indexes": [7, 15, 23, 31],
    "window_size": 112,
}
REPLY_LENGTHS = (2, 128)
QUESTIONS, QUERIES_A_REFERENCE = 5, 3
Messages = list[dict[str, Any]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batch_size", default="auto")
    parser.add_argument("--tiny", action="store_true", help="try the script on a CPU")
    arguments = parser.parse_args()
    if not (arguments.tiny or torch.cuda.is_available()):
        parser.error("there is no CUDA device. Add --tiny to try the script.")
    side, count, images = (56, 2, 2) if arguments.tiny else (1008, 4, 16)
    with tempfile.TemporaryDirectory() as folder:
        processor = _checkpoint(Path(folder), arguments.tiny, side)
        # No image recurs between turns, so none is found in an earlier turn's cache.
        turns = {
            length: [list(_turn(side, images, 10 * length + n)) for n in range(count + 1)]
            for length in REPLY_LENGTHS
        }
        ours = _against_generate(folder, processor, turns, arguments.batch_size, arguments.tiny)
        if arguments.tiny or not importlib.util.find_spec("vllm"):
            print("vLLM was not timed.")
            return
        gc.collect()
        torch.cuda.empty_cache()
        _against_vllm(folder, processor, turns, ours)


def _checkpoint(folder: Path, tiny: bool, side: int) -> Any:
    """The tests' checkpoint, whose config gets the real sizes in place of its weights."""
    tiny_qwen2_5_vl(folder)
    (folder / "model.safetensors").unlink()
    config = AutoConfig.from_pretrained(folder)
    if not tiny:
        config.text_config.update(TEXT)
        config.vision_config.update(VISION)
    config.save_pretrained(folder)
    processor = AutoProcessor.from_pretrained(folder, max_pixels=side**2)
    processor.save_pretrained(folder)
    return processor


def _turn(side: int, images: int, seed: int) -> Iterator[Messages]:
    """A character is a token here, so the texts have about as many tokens as MMAD's."""

    def image(number: int) -> Image.Image:
        made = Image.fromarray(photo((side, side), 1000 * seed + number))
        made.info["mmad_id"] = f"{seed}|{number}"
        return made

    references = [image(500 + n) for n in range(images // QUERIES_A_REFERENCE + 1)]
    for n in range(images):
        stem = ["i" * 100, references[n // QUERIES_A_REFERENCE], "q" * 10, image(n)]
        for k in range(QUESTIONS):
            content = [
                {"type": "text", "text": x} if isinstance(x, str) else {"type": "image", "url": x}
                for x in [*stem, "o" * 15 + str(k) * (25 + 10 * k)]
            ]
            yield [{"role": "user", "content": content}]


def _against_generate(
    folder: str, processor: Any, turns: dict[int, Any], batch_size: str, tiny: bool
) -> dict[int, list[float]]:
    """Our seconds a question in each turn. The baseline answers only a turn's first image."""
    attention = "flash_attention_2" if is_flash_attn_2_available() and not tiny else "sdpa"
    with torch.device("cpu" if tiny else "cuda"):
        config = AutoConfig.from_pretrained(folder)
        model = AutoModelForImageTextToText.from_config(
            config, dtype=torch.float32 if tiny else torch.bfloat16, attn_implementation=attention
        ).eval()
    lm = MMADHF.from_loaded(model, processor, batch_size)

    def shared(turn: list[Messages], settings: dict[str, int]) -> None:
        numbers = iter(range(len(turn)))
        batches = lm.responses(
            lambda: take(lm.batch_size * QUESTIONS, numbers), lambda n: (turn[n], settings, 0)
        )
        assert len(list(flatten(batches))) == len(turn)

    def plain(turn: list[Messages], settings: dict[str, int]) -> None:
        for text, images in (_text_and_images(processor, messages) for messages in turn):
            inputs = processor(text=[text], images=images, return_tensors="pt").to(model.device)
            model.generate(**inputs, do_sample=False, **settings).tolist()

    ours = {}
    print(f"On {torch.cuda.get_device_name() if not tiny else 'a CPU'} with {attention}:")
    for length, own in turns.items():
        settings = {"min_new_tokens": length, "max_new_tokens": length}
        seconds = [
            (
                timed(shared, x, settings)[0] / len(x),
                timed(plain, x[:QUESTIONS], settings)[0] / QUESTIONS,
            )
            for x in own
        ]
        ours[length], baseline = map(list, zip(*seconds[1:], strict=True))  # The first warms up.
        print(
            f"{length} tokens, batches of {lm.batch_size}, {_pace(ours[length])}, "
            f"against generate: {speed_up(ours[length], baseline)}"
        )
    return ours


def _against_vllm(
    folder: str, processor: Any, turns: dict[int, Any], ours: dict[int, list[float]]
) -> None:
    """After our turns and not between them, since vLLM takes most of the GPU's memory."""
    from vllm import LLM, SamplingParams

    llm = LLM(
        folder,
        load_format="dummy",
        dtype="bfloat16",
        max_model_len=4096,
        limit_mm_per_prompt={"image": 2, "video": 0},
    )
    for length, own in turns.items():
        settings = SamplingParams(
            temperature=0, max_tokens=length, ignore_eos=True, detokenize=False
        )
        seconds = []
        for turn in own:
            pairs = (_text_and_images(processor, messages) for messages in turn)
            prompts = [{"prompt": x, "multi_modal_data": {"image": y}} for x, y in pairs]
            seconds.append(timed(llm.generate, prompts, settings)[0] / len(turn))
        print(f"{length} tokens, against vLLM: {speed_up(ours[length], seconds[1:])}")


def _text_and_images(processor: Any, messages: Messages) -> tuple[str, list[Image.Image]]:
    text = processor.apply_chat_template(messages, add_generation_prompt=True)
    return text, [part["url"] for part in messages[0]["content"] if part["type"] == "image"]


def _pace(seconds: list[float]) -> str:
    return f"{len(seconds) / sum(seconds):.1f} questions a second"


if __name__ == "__main__":
    main()
