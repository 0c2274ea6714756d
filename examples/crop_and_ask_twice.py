"""A pipeline: the model picks a part of the query, and then answers with a close-up of it.

Usage: crop_and_ask_twice.py MODEL TASK
"""

import sys

from transformers import AutoModelForImageTextToText, AutoProcessor

import mmad_tasks

checkpoint, task = sys.argv[1:]
processor = AutoProcessor.from_pretrained(checkpoint)
model = AutoModelForImageTextToText.from_pretrained(checkpoint, device_map="auto")


def chat(*parts):
    inputs = processor.apply_chat_template(
        [{"role": "user", "content": list(parts)}],
        add_generation_prompt=True,
        tokenize=True,
        return_dict=True,
        return_tensors="pt",
    ).to(model.device, model.dtype)
    tokens = model.generate(**inputs, max_new_tokens=16, do_sample=False)
    return processor.decode(tokens[0, inputs["input_ids"].shape[1] :], skip_special_tokens=True)


def crop_and_ask_twice(request):
    where = "Which corner looks most unusual: top left, top right, bottom left or bottom right?"
    corner = chat({"type": "image", "image": request.query}, {"type": "text", "text": where})
    width, height = request.query.size
    x, y = ("right" in corner.lower()) * width // 2, ("bottom" in corner.lower()) * height // 2
    close_up = request.query.crop((x, y, x + width // 2, y + height // 2))
    return chat(
        {"type": "text", "text": "Here is a close-up of the query image: "},
        {"type": "image", "image": close_up},
        *request.messages[-1]["content"],
    )


run = mmad_tasks.evaluate(crop_and_ask_twice, task, output_path="results")
