"""Tell from the words around two points whether they are the corners of a box.

Each function takes lower-case text: that `before` the first point, and that `between` the two.
"""

import re

_NEAR = 60  # How many characters before a point can say which corner it is.

_FIRST_CORNER = re.compile(r"(?:top|upper)[-_ ]?left")
_LAST_CORNER = re.compile(r"(?:bottom|lower)[-_ ]?right")
_OTHER_CORNER = re.compile(r"(?:top|upper)[-_ ]?right|(?:bottom|lower)[-_ ]?left")
_SECOND_CORNER = re.compile(
    r'^\s?[-–—,→>到至]{0,2}\s?$|右下|x_?(?:2|max)|"(?:end|max|br|p2)"'
    r"|^[^.]*\b(?:to|end(?:s|ing)? at)(?: [a-z]+)?\s?$|^[^.]*(?:top|upper)[- ]left[^.]*\band ?$"
)
_TWO_CORNERS = re.compile(r"between|corners|box|bounded")
_BEGINNING = re.compile(rf"\b(?:begin|start|from|first corner|one corner|{_FIRST_CORNER.pattern})")
_ENDING = re.compile(
    r"\b(?:ends|ending|end[ _]?(?:point|:)|extend|stretch|reach|finish|stop|terminat|continu|until"
    r"|(?:down|up|way|over|across|through|runs?|goes) to|as far as"
    rf"|(?:opposite|other|second|far) (?:corner|end)|{_LAST_CORNER.pattern})[^.]*$"
)
_NO_END = re.compile(rf"begin|start|{_OTHER_CORNER.pattern}|(?:from[a-z -]{{0,20}}|cent[er]+) $")
# Words that make (0, 0) the corner of the whole image, and not that of a defect. The image must be
# their subject: "the dent in the image runs from" gives a box.
_THE_IMAGE = (
    r"(?:^|[.,\n] ?|\b(?:[a-z]+ing|assume|given|that|since|if|as|with|where|for) )"
    r"(?:the |this |an )?(?:whole |entire |full )?(?:image|picture|canvas)(?:'s| to| that| which)?"
)
_FRAME_BEFORE = re.compile(
    r"(?:(?<!from the )(?<!s at the )(?<!ing at the )origin\b|coordinate (?:system|space|frame)"
    rf"|coordinates (?:rang|run|go|span)|corner of the image is|{_THE_IMAGE}(?:,? from| span| run"
    r"| extend| go| rang| cover| size| dimension| measur| coordinates| bound"
    r"| (?:is|has) (?:\d|from|bound|coord|dimension|an? size)))[^.\n]*$"
    r"|(?:normali[sz]ed|scale[sd]?|range|axes|\ba grid)(?: \w+)? (?:from|of) $"
    r"|\b(?:where|assuming|with) $"
)
_FRAME_AFTER = re.compile(r" (?:is|being|as|represents?|denotes?) (?!its|[^.]*(?:defect|box)\b)")


def are_corners(before: str, between: str) -> bool:
    """Whether the first point begins a box and the second ends it."""
    lead = between[-_NEAR:]
    if _LAST_CORNER.search(lead) or _SECOND_CORNER.search(lead):
        return True
    if lead.strip() == "and":
        return _TWO_CORNERS.search(before[-_NEAR:]) is not None
    # Where a clause parts them, the words must say so of both points.
    ending = _BEGINNING.search(before.rpartition(". ")[2]) and _ENDING.search(between)
    return bool(ending and not _NO_END.search(ending[0]))


def are_reversed(before: str, between: str) -> bool:
    """Whether the bottom-right corner comes first."""
    return bool(_LAST_CORNER.search(before[-_NEAR:]) and _FIRST_CORNER.search(between[-_NEAR:]))


def is_spare(between: str) -> bool:
    """Whether the second point is one of the two corners that a box does not need."""
    return _OTHER_CORNER.search(between[-_NEAR:]) is not None


def is_frame(before: str, between: str) -> bool:
    """Whether two points that start at (0, 0) only describe the image's coordinates."""
    is_qwen2_box = between == ","
    return not is_qwen2_box and bool(_FRAME_BEFORE.search(before) or _FRAME_AFTER.match(between))
