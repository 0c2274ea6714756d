"""The IoU of two sets of boxes, as MMAD-BBox's scorer gives it, without filling masks."""

from collections.abc import Iterable
from typing import Any

Boxes = Iterable[Iterable[Any]]


def mask_iou(predicted: Boxes, truth: Boxes, width: int, height: int) -> float:
    """The IoU of the union of the predicted boxes with the union of the true boxes.

    Boxes are xyxy in original pixels, as lists, tuples or arrays. As in the official scorer,
    corners are rounded half to even, clipped and ordered, right and bottom are exclusive, and
    the score is 0 if either side is empty.
    """
    width, height = int(width), int(height)  # A NumPy integer would overflow in the shifts.
    ours = _strips(predicted, width, height)
    theirs = _strips(truth, width, height)
    if not ours or not theirs:
        return 0.0

    # Sweep down the image, holding one row of pixels as the bits of an integer. Each box is a
    # leaf of a binary tree in which node n is the union of nodes 2n and 2n + 1, so a box enters
    # or leaves in logarithmic time. Node 2 is the predicted row and node 3 the true row.
    leaves = 1 << (max(len(ours), len(theirs)) - 1).bit_length()
    rows = [0] * (4 * leaves)
    changes: list[tuple[int, int, int]] = []
    for leaf, strips in (2 * leaves, ours), (3 * leaves, theirs):
        for top, bottom, columns in strips:
            changes += (top, leaf, columns), (bottom, leaf, 0)
            leaf += 1
    changes.sort()

    intersection = union = previous_y = 0
    for y, node, columns in changes:
        if y > previous_y:
            intersection += (y - previous_y) * (rows[2] & rows[3]).bit_count()
            union += (y - previous_y) * (rows[2] | rows[3]).bit_count()
            previous_y = y
        rows[node] = columns
        while node > 3:
            node //= 2
            rows[node] = rows[2 * node] | rows[2 * node + 1]
    return intersection / union


def _strips(boxes: Boxes, width: int, height: int) -> list[tuple[int, int, int]]:
    """Each box that covers a pixel, as its top, its bottom and a bit for each of its columns."""
    strips = []
    for left, top, right, bottom in boxes.tolist() if hasattr(boxes, "tolist") else boxes:
        if left > right:
            left, right = right, left
        if top > bottom:
            top, bottom = bottom, top
        # Conditionals, because calls to min and max would double the time of the usual case.
        left = 0 if left < 0 else round(left)
        top = 0 if top < 0 else round(top)
        right = width if right > width else round(right)
        bottom = height if bottom > height else round(bottom)
        if left < right and top < bottom:
            strips.append((top, bottom, (1 << right) - (1 << left)))
    return strips
