"""A request in the forms that the host's back ends take."""

from typing import Any

from PIL import Image

from mmad_tasks.core.request import Picture, Request
from mmad_tasks.evaluation.picture_cache import PictureCache
from mmad_tasks.workarounds.encoded_images import saving_quickly


def host_messages(request: Request, pictures: PictureCache) -> list[dict[str, Any]]:
    content = [
        {"type": "text", "text": part}
        if isinstance(part, str)
        else {"type": "image", "url": _image(part, pictures)}
        for part in request.prompt
    ]
    system = {"role": "system", "content": [{"type": "text", "text": request.system}]}
    return [system] * bool(request.system) + [{"role": "user", "content": content}]


def images_of(request: Request, pictures: PictureCache) -> list[Image.Image]:
    return [_image(picture, pictures) for picture in request.pictures]


def _image(picture: Picture, pictures: PictureCache) -> Image.Image:
    prepared = pictures.get(picture)
    # By this, mmad_hf knows an image that it has seen.
    prepared.image.info["mmad_id"] = f"{pictures.contents[picture]}|{picture.marks}|{picture.size}"
    return saving_quickly(prepared.image, lambda: pictures.png(prepared))
