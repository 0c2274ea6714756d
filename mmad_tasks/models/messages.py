"""A request in the forms that back ends, functions and trainers take."""

from collections.abc import Callable
from typing import Any

from PIL import Image

from mmad_tasks.core.request import Picture, Prompt, Request
from mmad_tasks.evaluation.picture_cache import PictureCache
from mmad_tasks.workarounds.encoded_images import saving_quickly


def chat_form(
    prompt: Prompt, system: str | None, image: Callable[[Picture], dict[str, Any]]
) -> list[dict[str, Any]]:
    """`image` gives what an image's part holds beside its type."""
    content = [
        {"type": "text", "text": part}
        if isinstance(part, str)
        else {"type": "image", **image(part)}
        for part in prompt
    ]
    first = [{"role": "system", "content": [{"type": "text", "text": system}]}] if system else []
    return [*first, {"role": "user", "content": content}]


def host_messages(request: Request, pictures: PictureCache) -> list[dict[str, Any]]:
    return chat_form(request.prompt, request.system, lambda x: {"url": _image(x, pictures)})


def images_of(request: Request, pictures: PictureCache) -> list[Image.Image]:
    return [_image(picture, pictures) for picture in request.pictures]


def _image(picture: Picture, pictures: PictureCache) -> Image.Image:
    prepared = pictures.get(picture)
    # By this, mmad_hf knows an image that it has seen.
    prepared.image.info["mmad_id"] = f"{pictures.contents[picture]}|{picture.marks}|{picture.size}"
    return saving_quickly(prepared.image, lambda: pictures.png(prepared))
