"""The prompt of a question. Its wording is the official runners', spaces and typos included."""

from mmad_tasks.core.protocol import Protocol
from mmad_tasks.core.request import Picture, Prompt, joined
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


def question_prompt(
    question: Question, protocol: Protocol, knowledge: str = "", interleaved: bool = True
) -> Prompt:
    """One user turn. If not `interleaved`, the images come first and one text follows."""
    if protocol.blind:
        opening = BLIND if protocol.cot else f"{BLIND}{DIRECTLY}. \n"
    else:
        opening = ROLE if protocol.cot else f"{ROLE}{DIRECTLY}.\n{DIRECTLY}! "
    parts: list[str | Picture] = [opening + (KNOWLEDGE + knowledge if protocol.knowledge else "")]

    if question.references:
        wording = REFERENCES if interleaved else REFERENCES_BY_POSITION
        parts += [wording.format(len(question.references)), *map(Picture, question.references)]
    if not protocol.blind:
        position = "second to last" if protocol.expert else "last"
        parts += [QUERY if interleaved else QUERY_BY_POSITION.format(position)]
        parts += [Picture(question.image)]
    if protocol.expert:
        subject = "Following" if interleaved else ". The last image"
        parts += [EXPERT.format(subject, *EXPERT_WORDS[protocol.expert])]
        parts += [Picture(question.image, protocol.expert)]

    asked = QUESTION_LIST + question_text(question.text, question.options)
    parts += [STEPS + asked + STEP_BY_STEP if protocol.cot else asked]
    return joined(parts if interleaved else sorted(parts, key=lambda x: isinstance(x, str)))


def question_text(text: str, options: dict[str, str]) -> str:
    lines = "".join(f"{letter}. {option}\n" for letter, option in options.items())
    return f"Question: {text} \n{lines}"
