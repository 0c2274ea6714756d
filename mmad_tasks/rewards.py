"""Rewards for TRL's GRPOTrainer on the rows of `load_dataset`. They score as a run does."""

import string
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from mmad_tasks.boxes.formats import FORMATS
from mmad_tasks.boxes.query import BoxQuery, score_boxes
from mmad_tasks.core.request import Response
from mmad_tasks.core.responses import without_blocks
from mmad_tasks.errors import MMADError
from mmad_tasks.questions.reading import read_answer

Completion = str | list[dict[str, Any]]  # Text, or turns in chat form.
_LETTERS = string.ascii_uppercase


def choice_reward(
    completions: Sequence[Completion],
    options: Sequence[Sequence[str] | Mapping[str, str]],
    answer: Sequence[str],
    question: Sequence[str] | None = None,
    **other_columns: Any,
) -> list[float]:
    """1.0 for each completion that chooses its row's answer, and 0.0 for any other."""
    rewards = []
    replies = _replies(completions, other_columns)
    rows = zip(replies, question or [""] * len(answer), options, answer, strict=True)
    for reply, asked, texts, right in rows:
        pairs = texts.items() if isinstance(texts, Mapping) else zip(_LETTERS, texts, strict=False)
        lettered = {letter: text for letter, text in pairs if text is not None}  # Arrow's padding.
        rewards.append(float(read_answer(reply.reply, asked, lettered).letter == right))
    return rewards


def box_reward(box_format: str) -> Callable[..., list[float]]:
    """A reward that gives each completion its mask IoU, with boxes read in this format."""
    if (box_format := str(box_format)) not in FORMATS:
        raise MMADError(f"{box_format!r} is no box format. Choose from {', '.join(FORMATS)}.")

    def box_reward(
        completions: Sequence[Completion],
        true_boxes: Sequence[Any],
        size: Sequence[Any],
        sent_size: Sequence[Any],
        **other_columns: Any,
    ) -> list[float]:
        queries = (
            BoxQuery(image="", true_boxes=tuple(boxes), size=tuple(original), sent_size=tuple(sent))
            for boxes, original, sent in zip(true_boxes, size, sent_size, strict=True)
        )
        pairs = zip(queries, _replies(completions, other_columns), strict=True)
        return [score_boxes(query, reply, box_format).iou for query, reply in pairs]

    return box_reward


def _replies(completions: Sequence[Completion], columns: Mapping[str, Any]) -> Iterator[Response]:
    tags = columns.get("reasoning_tags") or [()] * len(completions)
    for completion, own in zip(completions, tags, strict=True):
        yield without_blocks(Response(reply=_text(completion)), own or ())


def _text(completion: Completion) -> str:
    """Of a conversation with tools, the model's last turn."""
    if isinstance(completion, str):
        return completion
    turns = [turn for turn in completion if turn.get("role", "assistant") == "assistant"]
    content = (turns[-1].get("content") if turns else None) or ""
    return content if isinstance(content, str) else "".join(x.get("text") or "" for x in content)
