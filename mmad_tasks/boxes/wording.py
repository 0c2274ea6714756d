"""The prompt for boxes. Its wording is the official runner's."""

from mmad_tasks.boxes.query import BoxQuery
from mmad_tasks.core.request import Picture, Prompt

LOCATE = "Please locate the defects within the image with bounding box in JSON format."
LOCATE_IN_SECOND = (
    "The first image is a normal sample. Please locate the defects within the second image with "
    "bounding box in JSON format."
)


def box_prompt(query: BoxQuery, hint: str) -> Prompt:
    """`hint` is a sentence on the format, which may hold {width} and {height}."""
    text = LOCATE_IN_SECOND if query.references else LOCATE
    if hint:
        width, height = query.sent_size
        text += " " + hint.format(width=width, height=height)
    return (*map(Picture, query.references), Picture(query.image), text)
