"""mmad_hf as our tasks ask it: from a queue that changes, and with two token limits."""

import threading
from collections import deque
from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch
from local_prompts import QUERY, REFERENCE, calls

from mmad_tasks.core.reply_text import without_reasoning
from mmad_tasks.core.request import Item, Picture, Request
from mmad_tasks.models.local.asker import LocalAsker

IMAGES = {Picture("reference"): REFERENCE, Picture("query"): QUERY}
PICTURES = SimpleNamespace(
    get=lambda picture: SimpleNamespace(image=IMAGES[picture].copy()),
    contents={picture: picture.key for picture in IMAGES},
)


def request(text, system="", **generation):
    generation = {"max_new_tokens": 6} | generation
    return Request("task", Item(image="query"), (*IMAGES, text), generation, system)


def answers(backend, *requests):
    responses = {}
    LocalAsker(backend).ask(deque([list(requests)]), PICTURES, responses.update)
    return [responses[x] for x in requests]


@pytest.mark.parametrize(
    ("template_end", "said", "reasoning_limit", "reply", "cut_off"),
    [
        ("", "<think>abcdefgh</think>B5", 20, "<think>abcdefgh</think>B", False),
        ("<think>\n", "abcdefgh</think>B5", 20, "abcdefgh</think>B", False),
        ("<think>\n", "abcdefghijklm", 10, "<think>abcdefghij", True),
        ("", "<think>abcde5", 20, "<think>abcde", False),
        ("", "abcdefghijklm", 20, "abcdef", True),
        ("<think>\n\n</think>\n\n", "abcdefghijklm", 20, "abcdef", True),
        ("", "<think>abcdefgh</think>B5", 6, "<think>abcde", True),
    ],
)
def test_only_reasoning_gets_the_longer_limit(
    load, template_end, said, reasoning_limit, reply, cut_off
):
    backend = load()
    backend.processor.chat_template += "{{ " + repr(template_end) + " }}"
    tokenizer = backend.processor.tokenizer
    script = iter(torch.eye(len(tokenizer))[tokenizer.encode(said)])  # "5" is an end token.
    backend.model.lm_head.register_forward_hook(lambda *_: next(script)[None, None])
    [response] = answers(backend, request("Begin with <think>", reasoning_limit=reasoning_limit))
    assert (response.reply, response.cut_off) == (reply, cut_off)


def test_a_reply_that_history_will_show_cannot_spell_an_image(load):
    backend = load()
    tokenizer = backend.processor.tokenizer
    spelt = [tokenizer.encode(x)[0] for x in f"B{backend.processor.image_token}5"]
    script = iter(torch.eye(len(tokenizer))[spelt])
    backend.model.lm_head.register_forward_hook(lambda *_: next(script)[None, None])
    followed = replace(request("Is", max_new_tokens=20), followed=True)
    assert answers(backend, followed)[0].reply == "B"


def test_one_reply_reasons_on_while_its_neighbour_is_stopped(load):
    backend = load()
    tokenizer = backend.processor.tokenizer
    eye = torch.eye(len(tokenizer))
    steps = [
        eye[tokenizer.encode(x)] for x in ["a<think>", *["ab"] * 5, *"bb", "</think>", "B", "5"]
    ]
    backend.model.lm_head.register_forward_hook(lambda *_: steps.pop(0)[None])
    loop, thought = answers(backend, *(request(x, reasoning_limit=20) for x in ("Is", "Why")))
    assert (loop.reply, loop.cut_off) == ("aaaaaa", True)
    assert (without_reasoning(thought.reply)[0].strip(), thought.cut_off) == ("B", False)


def test_tasks_with_other_settings_and_system_messages_share_the_images(load):
    backend = load()
    requests = [request("Is"), request("Why", max_new_tokens=3), request("How", "Be brief.")]
    alone = [answers(load(), x)[0] for x in requests]
    seen = calls(backend.model.model.visual)
    assert answers(backend, *requests) == alone
    assert len(seen) == 2


def test_the_queue_is_touched_only_on_the_callers_thread_and_may_change(load):
    threads, asked = set(), []

    class Watched(deque):
        def popleft(self):
            threads.add(threading.current_thread())
            return super().popleft()

    def arrived(responses):
        asked.extend(x.text for x in responses)
        if asked == ["a"]:
            queue.clear()
        if asked == ["a", "b"]:
            queue.append([request("later")])

    queue = Watched([request(text)] for text in "abcd")
    LocalAsker(load()).ask(queue, PICTURES, arrived)
    assert asked == ["a", "b", "later"]  # The second was under way.
    assert threads == {threading.current_thread()}
