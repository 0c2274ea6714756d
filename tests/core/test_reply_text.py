import pytest

from mmad_tasks.core.reply_text import is_failure, without_reasoning


@pytest.mark.parametrize(
    "reply",
    [
        None,
        "[LMMS_EVAL_REQUEST_FAILED after 5 retries] Error code: 429",
        "[LMMS_EVAL_BUDGET_EXCEEDED]",
        "[SAFETY_BLOCKED:finish_reason=MAX_TOKENS]",
        "[GENERATION_FAILED] out of memory",
        "[ERROR] Empty prompt",
        'Error: can only concatenate str (not "NoneType") to str',
        'can only concatenate str (not "NoneType") to str',
        "API Error: 503 Service Unavailable",
        "TimeoutError: timed out",
        "Failed to obtain answer via API.",
        "Batch failed",
        "Can not infer the answer.",
        "Video a.png generate failed, check the source",
    ],
)
def test_what_back_ends_return_on_failure_is_a_failure(reply):
    assert is_failure(reply)


@pytest.mark.parametrize(
    "reply",
    ["", "B", "[B]", "Error in the label.", "Error", "Batch failed inspection.", "A. Error: none"],
)
def test_a_reply_that_resembles_a_failure_is_not_one(reply):
    assert not is_failure(reply)


@pytest.mark.parametrize(
    ("opener", "closer"),
    [
        ("<think>", "</think>"),
        ("<Thinking>", "</Thinking>"),
        ("<REASONING>", "</REASONING>"),
        ("<seed:think>", "</seed:think>"),
        ("◁think▷", "◁/think▷"),
        ("[THINK]", "[/THINK]"),
        ("<|begin_of_thought|>", "<|end_of_thought|>"),
        ("<|channel>thought\n", "<channel|>"),
        ("<|channel|>analysis<|message|>", "<|end|><|start|>assistant<|channel|>final<|message|>"),
    ],
)
def test_reasoning_is_set_aside_whether_closed_open_or_opened_by_the_template(opener, closer):
    for reply in (f"{opener}Maybe A.{closer}B", f"Maybe A.{closer}B"):
        text, unclosed = without_reasoning(reply)
        assert (text.strip(), unclosed) == ("B", False)
    assert without_reasoning(f"{opener}Maybe A.") == ("", True)


def test_channels_are_found_when_special_tokens_were_skipped():
    assert without_reasoning("analysisMaybe A.assistantfinalB") == ("B", False)


def test_reasoning_that_was_left_open_ends_at_a_complete_answer():
    assert without_reasoning("<think>Maybe A. <answer>B</answer>")[1] is False
    assert (
        without_reasoning("<think>Maybe A. <answer>B</answer>")[0].strip() == "<answer>B</answer>"
    )
    assert without_reasoning("<think>Maybe A. <answer>B") == ("", True)


def test_text_between_blocks_is_kept():
    text, unclosed = without_reasoning("one<think>x</think>two<think>y</think>three<think>z")
    assert (text.split(), unclosed) == (["one", "two", "three"], True)


def test_a_reply_without_reasoning_is_unchanged():
    reply = 'I think [1, 2] < 3 <answer>{"bbox_2d": [1, 2, 3, 4]}</answer>'
    assert without_reasoning(reply) == (reply, False)
