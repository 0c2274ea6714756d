"""Evaluation inside a plain training loop, on images that the loop does not train on.

Usage: training_loop.py MODEL STEPS
"""

import os
import sys
from pathlib import Path

import torch
from transformers import AutoModelForImageTextToText, AutoProcessor

import mmad_tasks

checkpoint, steps = sys.argv[1], int(sys.argv[2])
processor = AutoProcessor.from_pretrained(checkpoint)
model = AutoModelForImageTextToText.from_pretrained(checkpoint, device_map="auto").train()
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-5)

rows = mmad_tasks.load_dataset("mmad").select(range(steps)).shuffle(seed=0)
Path("trained_on.txt").write_text("\n".join(rows["key"]), encoding="utf-8")
os.environ["MMAD_EXCLUDE"] = "trained_on.txt"

for step, row in enumerate(rows, start=1):
    prompt = processor.apply_chat_template(row["prompt"], add_generation_prompt=True)
    inputs = processor(text=prompt + row["answer"], images=row["images"], return_tensors="pt")
    labels = inputs["input_ids"].to(model.device, copy=True)
    labels[:, :-1] = -100  # Only the answer's letter is learnt.
    model(**inputs.to(model.device, model.dtype), labels=labels).loss.backward()
    optimizer.step()
    optimizer.zero_grad()

    if step % max(1, steps // 4) == 0:
        run = mmad_tasks.evaluate(
            model,
            "mmad",
            processor,
            name=f"step-{step}",
            limit=200,
            gen_kwargs={"max_new_tokens": 4},
            output_path="results",
        )
        print(step, run.scores["accuracy"])
