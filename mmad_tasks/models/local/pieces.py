"""Splits prompts into the pieces that they can share."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import torch
from cachetools import LRUCache
from more_itertools import split_at

from mmad_tasks.models.local import versions
from mmad_tasks.models.local.processing import Messages, whole_inputs

Tokens = tuple[int, ...]


@dataclass(frozen=True)
class Piece:
    """A run of text, an image, or a whole stem. Equal pieces have equal tokens and pixels."""

    ids: Tokens
    image_id: str | None = None
    # What the processor made of the images. A single image's pixels later give way to features.
    vision: dict[str, Any] = field(default_factory=dict, compare=False)


Stem = tuple[Piece, ...]


@dataclass(frozen=True)
class SplitPrompt:
    """The stem runs through the last image. The tail is the text after it."""

    stem: Stem
    tail: Tokens

    @property
    def ids(self) -> Tokens:
        return tokens_of(self.stem) + self.tail


def tokens_of(pieces: Stem) -> Tokens:
    return tuple(token for piece in pieces for token in piece.ids)


def remember(cache: LRUCache, key: Any, value: Any) -> None:
    if cache.getsizeof(value) <= cache.maxsize:
        cache[key] = value


class ImageSplitter:
    """Makes each image a piece, prepared once. The processor would prepare it for every prompt."""

    def __init__(self, processor: Any, image_token: int, max_image_tokens: float) -> None:
        self.processor, self.tokenizer = processor, processor.tokenizer
        self.mark = versions.placeholder(processor)
        self.placeholder = self.tokenizer.convert_tokens_to_ids(self.mark)
        special = (n for n, token in self.tokenizer.added_tokens_decoder.items() if token.special)
        self.special = {*special, self.placeholder, image_token}
        self.images: LRUCache = LRUCache(max_image_tokens, lambda image: len(image[1].ids))
        # LLaVA-OneVision tiles a lone image, but not one among others.
        self.minds_company = type(processor).__name__ == "LlavaOnevisionProcessor"

    def split(self, messages: Messages) -> SplitPrompt | None:
        """None if the messages hold anything but text and images that carry an identity."""
        if (images := _known_images(messages)) is None:
            return None
        template = self.processor.apply_chat_template(messages, add_generation_prompt=True)
        text, *rest = template.split(self.mark)
        if len(rest) != len(images):  # The chat template marks images in another way.
            return None
        copies = 2 if self.minds_company and len(images) > 1 else 1
        prepared = [self._image(image, copies) for image in images]
        for (before, _, after), following in zip(prepared, rest, strict=True):
            text += before + self.mark + after + following
        has_start = self.tokenizer.bos_token and text.startswith(self.tokenizer.bos_token)
        ids = self.tokenizer.encode(text, add_special_tokens=not has_start)
        *texts, tail = split_at(ids, lambda token: token == self.placeholder)
        stem: list[Piece] = []
        for tokens, (_, image, _) in zip(texts, prepared, strict=True):
            stem += [Piece(tuple(tokens)), image]
        return SplitPrompt(tuple(stem), tuple(tail))

    def _image(self, image: Any, copies: int) -> tuple[str, Piece, str]:
        """With the text that the processor puts around it, which must be tokenised in its place:
        Gemma's line breaks merge with the prompt's.
        """
        image_id = f"{image.info['mmad_id']}|{copies}"
        if image_id in self.images:
            return self.images[image_id]
        inputs = self.processor(
            text=[self.mark * copies],
            images=[[image] * copies],
            add_special_tokens=False,
            return_tensors="pt",
        )
        ids = inputs["input_ids"][0].chunk(copies)[0].tolist()
        first, *_, last = 2 * [i for i, token in enumerate(ids) if token in self.special]
        vision = {name: x[:1] if copies > 1 else x for name, x in inputs.items()}
        before, after = (self.tokenizer.decode(x) for x in (ids[:first], ids[last + 1 :]))
        prepared = before, Piece(tuple(ids[first : last + 1]), image_id, vision), after
        remember(self.images, image_id, prepared)
        return prepared


class WholeSplitter:
    """Makes the whole stem one piece, for models whose images may bear on one another."""

    def __init__(self, processor: Any, image_token: int) -> None:
        self.processor, self.image_token = processor, image_token
        self.last = Piece(())

    def split(self, messages: Messages) -> SplitPrompt | None:
        if not (images := _known_images(messages)):
            return None
        inputs = whole_inputs(self.processor, [messages])
        ids = tuple(inputs["input_ids"][0].tolist())
        if self.image_token not in ids[:-1]:
            return None
        end = len(ids) - ids[::-1].index(self.image_token)
        names = "|".join(image.info["mmad_id"] for image in images)
        stem = Piece(ids[:end], names, _first_tokens(inputs, end))
        self.last = self.last if stem == self.last else stem  # One copy of the pixels is enough.
        return SplitPrompt((self.last,), ids[end:])


def _known_images(messages: Messages) -> list[Any] | None:
    media = [part for turn in messages for part in turn["content"] if part["type"] != "text"]
    images = [part.get("image") for part in media]
    return images if all("mmad_id" in getattr(x, "info", ()) for x in images) else None


def _first_tokens(inputs: Mapping[str, Any], count: int) -> dict[str, Any]:
    """Cuts whatever has a value for each token, such as Gemma's token types."""
    shape = inputs["input_ids"].shape
    return {
        name: x[:, :count] if torch.is_tensor(x) and x.shape[:2] == shape else x
        for name, x in inputs.items()
    }
