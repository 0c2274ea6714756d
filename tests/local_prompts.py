"""Prompts for mmad_hf, and the two ways of answering them that its tests compare."""

import numpy as np
from lmms_eval.api.instance import Instance
from PIL import Image

LIMIT = 10


def picture(seed, width, height):
    """Coarse noise, which is still unlike any other picture's after resizing."""
    noise = np.random.default_rng(seed).integers(0, 256, (5, 5, 3), dtype=np.uint8)
    image = Image.fromarray(noise).resize((width, height))
    image.info["mmad_id"] = f"picture {seed}"
    return image


REFERENCE, OTHER_REFERENCE = picture(0, 130, 70), picture(1, 130, 70)
QUERY, TALL_QUERY, SMALL_QUERY = picture(2, 130, 70), picture(3, 60, 150), picture(4, 64, 64)
QUESTIONS = ["Q: Defect?", "Q: Where is the defect, if there is one at all?", "Q: Why so?"]
PROMPTS = [
    *(("Inspect. ", REFERENCE, "Query: ", QUERY, text) for text in QUESTIONS),
    *(("Inspect. ", OTHER_REFERENCE, "Query: ", TALL_QUERY, text) for text in QUESTIONS[:2]),
    *(("Inspect. ", REFERENCE, "Query: ", SMALL_QUERY, text) for text in QUESTIONS[1:]),
    *(("Inspect. ", REFERENCE, OTHER_REFERENCE, "Query: ", QUERY, text) for text in QUESTIONS[:2]),
    ("Look! ", REFERENCE, "Query: ", QUERY, QUESTIONS[0]),
    *[(TALL_QUERY, QUESTIONS[0])] * 2,
    *((text,) for text in QUESTIONS),
    ("Inspect. ", QUERY, "Query: ", REFERENCE),
]


def conversation(prompt):
    parts = [
        {"type": "text", "text": part} if isinstance(part, str) else {"type": "image", "url": part}
        for part in prompt
    ]
    return [{"role": "user", "content": parts}]


def request(doc_id, **gen_kwargs):
    arguments = ("", conversation, {"max_new_tokens": LIMIT, **gen_kwargs}, doc_id, "task", "test")
    return Instance(
        "generate_until", arguments, 0, {"task": "task", "doc_id": doc_id, "repeats": 1}
    )


def ask(backend, prompts, **gen_kwargs):
    backend.task_dict = {"task": {"test": prompts}}
    results = backend.generate_until([request(i, **gen_kwargs) for i in range(len(prompts))])
    return [(r.text, r.token_counts.input_tokens, r.token_counts.output_tokens) for r in results]


def generate(backend, prompt, **settings):
    """The official runners' way, with no code of ours but the loading."""
    processor, model = backend.processor, backend.model
    text = processor.apply_chat_template(conversation(prompt), add_generation_prompt=True)
    images = [part for part in prompt if not isinstance(part, str)]
    inputs = processor(text=[text], images=[images] if images else None, return_tensors="pt")
    start = inputs["input_ids"].shape[1]
    ids = model.generate(**inputs, do_sample=False, max_new_tokens=LIMIT, **settings)[0, start:]
    length = len(ids) - int(ids[-1].item() in np.ravel(model.generation_config.eos_token_id))
    text = processor.decode(ids[:length], clean_up_tokenization_spaces=False)
    for token in processor.tokenizer.added_tokens_decoder.values():
        text = text if "think" in token.content else text.replace(token.content, "")
    return text, start, length


def anonymous(prompt):
    """As the host's own tasks give it: images with no identity."""
    return [part if isinstance(part, str) else Image.fromarray(np.array(part)) for part in prompt]


def calls(module):
    """The keyword arguments of each call of the module from now on."""
    seen = []
    module.register_forward_pre_hook(lambda _, __, kwargs: seen.append(kwargs), with_kwargs=True)
    return seen
