"""Splits prompts into the pieces that they can share, preparing each image only once."""

from dataclasses import dataclass, field
from typing import Any

from cachetools import LRUCache
from more_itertools import split_at

Messages = list[dict[str, Any]]
Tokens = tuple[int, ...]
TEXT_INPUTS = ("input_ids", "attention_mask", "mm_token_type_ids")


@dataclass(frozen=True)
class Piece:
    """A run of text, or one image. Equal pieces have the same tokens and the same pixels."""

    ids: Tokens
    image_id: str | None = None
    # What the processor made of an image, until the model swaps it for features.
    vision: dict[str, Any] = field(default_factory=dict, compare=False)


@dataclass(frozen=True)
class Prompt:
    """The stem runs through the last image. The tail is the text after it."""

    stem: tuple[Piece, ...]
    tail: Tokens

    @property
    def ids(self) -> Tokens:
        return joined(self.stem) + self.tail


def joined(pieces: tuple[Piece, ...]) -> Tokens:
    return tuple(token for piece in pieces for token in piece.ids)


def remember(cache: LRUCache, key: Any, value: Any) -> None:
    if cache.getsizeof(value) <= cache.maxsize:
        cache[key] = value


class Splitter:
    """Gives the same tokens as the processor, which would prepare every image for every prompt."""

    def __init__(self, processor: Any, max_image_tokens: float) -> None:
        self.processor = processor
        self.placeholder = processor.tokenizer.convert_tokens_to_ids(processor.image_token)
        self.images: LRUCache = LRUCache(max_image_tokens, getsizeof=lambda piece: len(piece.ids))

    def split(self, messages: Messages) -> Prompt | None:
        """None if the messages hold anything but text and images that carry an identity."""
        media = [part for turn in messages for part in turn["content"] if part["type"] != "text"]
        images = [part.get("image") for part in media]
        if not all("mmad_id" in getattr(image, "info", ()) for image in images):
            return None
        *texts, tail = split_at(self._tokens(messages), lambda token: token == self.placeholder)
        if len(texts) != len(images):  # The text itself spells the placeholder.
            return None
        stem: list[Piece] = []
        for text, image in zip(texts, images, strict=True):
            stem += [Piece(tuple(text)), self._image(image)]
        return Prompt(tuple(stem), tuple(tail))

    def _tokens(self, messages: Messages) -> list[int]:
        """With one placeholder for each image."""
        tokenizer = self.processor.tokenizer
        text = self.processor.apply_chat_template(messages, add_generation_prompt=True)
        has_start = tokenizer.bos_token and text.startswith(tokenizer.bos_token)
        return tokenizer.encode(text, add_special_tokens=not has_start)

    def _image(self, image: Any) -> Piece:
        image_id = image.info["mmad_id"]
        if image_id in self.images:
            return self.images[image_id]
        inputs = self.processor(
            text=[self.processor.image_token],
            images=[image],
            add_special_tokens=False,
            return_tensors="pt",
        )
        pixels = {name: value for name, value in inputs.items() if name not in TEXT_INPUTS}
        piece = Piece(tuple(inputs["input_ids"][0].tolist()), image_id, pixels)
        remember(self.images, image_id, piece)
        return piece
