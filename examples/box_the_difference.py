"""No model at all: box where the query differs from its reference. Takes no arguments."""

from PIL import ImageChops, ImageFilter

import mmad_tasks


def box_the_difference(request):
    query = request.query
    difference = ImageChops.difference(query, request.references[0].resize(query.size))
    changed = difference.convert("L").point(lambda value: 255 * (value > 40))
    # Shrinking and growing again removes the thin edges that come from a part's shift.
    changed = changed.filter(ImageFilter.MinFilter(5)).filter(ImageFilter.MaxFilter(5))
    box = changed.getbbox()
    return str(list(box)) if box else "No defect."  # The probe finds that these are pixels.


run = mmad_tasks.evaluate(box_the_difference, "mmad_bbox_demo")
