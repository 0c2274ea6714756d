"""The prompt for boxes, as a template. Its wording is the official runner's."""

from mmad_tasks.boxes.query import BoxQuery
from mmad_tasks.core.identity import Identity
from mmad_tasks.core.request import Prompt
from mmad_tasks.core.template import Context, filled

LOCATE = "Please locate the defects within the image with bounding box in JSON format."
LOCATE_IN_SECOND = (
    "The first image is a normal sample. Please locate the defects within the second image with "
    "bounding box in JSON format."
)


def box_prompt(query: BoxQuery, identity: Identity) -> Prompt:
    official = "{{ references }}{{ query }}" + (LOCATE_IN_SECOND if query.references else LOCATE)
    if identity.box_hint:
        official += " " + identity.box_hint.format(width="{{ width }}", height="{{ height }}")
    template = identity.protocol.prompt or official
    return filled(template, query, identity, Context(lambda: query.sent_size))
