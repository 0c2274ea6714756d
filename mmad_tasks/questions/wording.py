"""The prompt of a question, as a template. Its wording is official, spaces and typos included."""

import re
from collections.abc import Sequence
from functools import cache

from mmad_tasks.core.identity import Identity
from mmad_tasks.core.protocol import Protocol
from mmad_tasks.core.reply_text import without_reasoning
from mmad_tasks.core.request import Prompt
from mmad_tasks.core.template import NAMES, Context, filled
from mmad_tasks.questions.question import Question

ROLE = (
    "\nYou are an industrial inspector who checks products by images. You should judge whether "
    "there is a defect in the query image and answer the questions about it.\n"
)
DIRECTLY = "Answer with the option's letter from the given choices directly"
BLIND = "Although you can not see the image. "
KNOWLEDGE = (
    "Following is the domain knowledge which contains some type of defect and the normal object "
    "characteristics: \n "
)
REFERENCES = (
    "Following is/are {} image of normal sample, which can be used as a template to compare the "
    "image being queried."
)
QUERY = "Following is the query image: "
REFERENCES_BY_POSITION = (
    "The first {} image is the normal sample, which can be used as a template to compare."
)
QUERY_BY_POSITION = "The {} image is the query image"
EXPERT = (
    "{} is the reference image where some suspicious areas are {}. Please note that even if the "
    "query image does not have any defects, the {} still highlight some areas. Therefore, you "
    "still need to make a judgement by yourself. "
)
EXPERT_WORDS = {
    "boxes": ("marked by red bounding boxes", "red boxes"),
    "contour": ("marked by red contour", "image"),
    "highlight": ("highlight", "image"),
}
STEPS = (
    "Before answering the following questions, we need to understand the query image. \n"
    "First, identify the objects in the template image and imagine the possible types of "
    "defects. \nSecond, simply describe the differences between the query image with the template "
    "sample. \nThird, if exist, judge whether those differences are defect or normal. \n"
    "Output a simple thoughts in 100 words. Notice that slight movement of objects or changes in "
    "image quality fall within the normal range.\n"
)
QUESTION_LIST = "Following is the question list: "
STEP_BY_STEP = 'Think step by step, then end with "Answer: X", where X is the option\'s letter.'
HISTORY = "Followings are the previous questions and answers: \n"

QUESTION_NAMES = (*NAMES, "expert", "question", "options", "knowledge", "history", "subtask")
# A model's own tokens. In a later prompt, its processor would take them for an image or a turn.
_CONTROL_TOKEN = re.compile(
    r"<\|\w{1,40}\|>|</?(?:\w{0,20}_)?(?:image|img)(?:_\w{0,20})?>|\[IMG\]", re.I
)


class PrintedOptions(dict[str, str]):
    """From letter to text. It prints as one line for each option."""

    def __str__(self) -> str:
        return "\n".join(f"{letter}. {option}" for letter, option in self.items())


def question_prompt(question: Question, identity: Identity, context: Context) -> Prompt:
    protocol = identity.protocol
    return filled(
        protocol.prompt or _official(protocol, identity.interleaved),
        question,
        identity,
        context,
        question=question.text,
        options=PrintedOptions(question.options),
        subtask=question.subtask,
        knowledge=context.knowledge if protocol.knowledge else None,
        history=_history(context.earlier) if protocol.history else None,
    )


def question_text(text: str, options: dict[str, str]) -> str:
    return f"Question: {text} \n" + (f"{PrintedOptions(options)}\n" if options else "")


@cache
def _official(protocol: Protocol, interleaved: bool) -> str:
    """The template. If not `interleaved`, the images will come first, so it names them by place."""
    if protocol.blind:
        text = BLIND if protocol.cot else f"{BLIND}{DIRECTLY}. \n"
    else:
        text = ROLE if protocol.cot else f"{ROLE}{DIRECTLY}.\n{DIRECTLY}! "
    if protocol.knowledge:
        text += KNOWLEDGE + "{{ knowledge }}"
    if protocol.shots:
        wording = REFERENCES if interleaved else REFERENCES_BY_POSITION
        text += wording.format("{{ references | length }}") + "{{ references }}"
    if not protocol.blind:
        position = "second to last" if protocol.expert else "last"
        text += (QUERY if interleaved else QUERY_BY_POSITION.format(position)) + "{{ query }}"
    if protocol.expert:
        subject = "Following" if interleaved else ". The last image"
        text += EXPERT.format(subject, *EXPERT_WORDS[protocol.expert]) + "{{ expert }}"
    if protocol.history:
        text += "{{ history }}"
    asked = QUESTION_LIST + "Question: {{ question }} \n{{ options }}\n"
    # Jinja drops the last line end.
    return text + (STEPS + asked + STEP_BY_STEP if protocol.cot else asked) + "\n"


def _history(earlier: Sequence[tuple[Question, str]]) -> str:
    """As in a chat, a model is not shown its earlier reasoning, which may also be unfinished."""
    turns = (
        f"{question_text(question.text, question.options)}\nAnswer: "
        f"{_CONTROL_TOKEN.sub(' ', without_reasoning(reply)[0]).strip()}\n"
        for question, reply in earlier
    )
    return HISTORY + "".join(turns) if earlier else ""
