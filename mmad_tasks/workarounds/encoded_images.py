"""API back ends encode every image again for every request, on their main thread. We spare them."""

import weakref
from collections.abc import Callable
from typing import Any

from PIL import Image


def saving_quickly(shared: Image.Image, png: Callable[[], bytes]) -> Image.Image:
    """A copy-on-write view of an image, whose `save` hands back PNG bytes that were encoded once.

    It is no subclass, because some back ends test for the exact type.
    """
    view = shared._new(shared.im)
    view.readonly = 1
    alive = weakref.ref(view)  # A cycle would keep the pixels until the next garbage collection.

    def current() -> Image.Image:
        # In `image.copy().save(...)` the view is gone before the call, and was never changed.
        return alive() or shared

    def save(file: Any, format: str | None = None, **options: Any) -> None:
        if current().im is shared.im and str(format).upper() == "PNG" and hasattr(file, "write"):
            file.write(png())
        else:
            Image.Image.copy(current()).save(file, format, **options)

    vars(view)["save"] = save
    return view
