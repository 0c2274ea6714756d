"""What a task asks: its protocol and the settings, applied to a dataset."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from mmad_tasks.core.digest import digest
from mmad_tasks.core.identity import Identity
from mmad_tasks.core.image_keys import category_of, fair_order, lite_subset, source_of
from mmad_tasks.core.protocol import Protocol
from mmad_tasks.core.reply_text import has_reasoning
from mmad_tasks.core.request import Item, Picture, Prompt, Request, Size, canonical
from mmad_tasks.core.settings import Settings
from mmad_tasks.core.template import Context
from mmad_tasks.dataset import annotations, pins
from mmad_tasks.dataset.expert import ExpertMaps
from mmad_tasks.dataset.image_check import check_alike, check_file
from mmad_tasks.dataset.image_lists import FORM, ImageList, kept, split_name
from mmad_tasks.dataset.json_files import naming
from mmad_tasks.dataset.roots import root_for
from mmad_tasks.errors import MMADError
from mmad_tasks.kinds import kind_of
from mmad_tasks.runs.run import RunInfo


class Plan:
    """A task's items, one a request. They come image by image, in a fair order."""

    def __init__(self, protocol: Protocol, settings: Settings) -> None:
        self.protocol, self.settings, self.kind = protocol, settings, kind_of(protocol)
        self.root = root_for(protocol.dataset, settings.data)
        self.sources = () if protocol.generated else settings.sources
        self.lists = (None, None) if protocol.generated else (settings.only, settings.exclude)
        self.maps = ExpertMaps(settings.expert_maps) if protocol.expert else None
        self._checked = cache(partial(check_file, self.root))
        self._sent_size = cache(lambda key: sent_size(self.size_of(key), protocol, settings))

        self.path = self.root.annotation(self.kind.annotations)
        self.in_file_order: Sequence[Any] = list(self._items())
        self._places = {
            key: n for n, key in enumerate(fair_order({x.image for x in self.in_file_order}))
        }
        self.items = sorted(self.in_file_order, key=lambda item: self._places[item.image])
        if not self.items:
            raise MMADError(
                f"{self.path} has nothing for this task in the chosen sources and images. Choose "
                "another task, or change MMAD_SOURCES, MMAD_ONLY, MMAD_EXCLUDE or MMAD_DATA."
            )
        self.kind.check_items(self.items)
        self._knowledge: dict[tuple[str, str], str] = {}
        self._texts_sha256 = None
        if protocol.knowledge:
            path = self.root.annotation(pins.KNOWLEDGE)
            self._knowledge = annotations.read_knowledge(path)
            self._texts_sha256 = annotations.sha256_of(path)

    def selected(self, limit: int | None, offset: int = 0) -> Sequence[Any]:
        if items := self.items[offset:][:limit]:
            return items
        raise MMADError(
            f"--limit and --offset leave none of the {len(self.items):,} requests. Change or "
            "remove them."
        )

    def describe(self, system: str | None = None, **given: Any) -> RunInfo:
        """The run that a model would make of this plan. `given` are the fields that it lacks.

        `system` takes the place of the protocol's system message.
        """
        items = self.selected(given.get("limit"), given.get("offset", 0))
        keys, is_part = self.require(items), len(items) < len(self.items)
        settings = {name: getattr(self.settings, name) for name in self.kind.settings}
        if self.protocol.size:
            del settings["max_pixels"]
        return RunInfo(
            protocol=replace(self.protocol, system=system or self.protocol.system),
            data_sha256=annotations.sha256_of(self.path),
            texts_sha256=self._texts_sha256,
            maps_sha256=self.maps.sha256(x.image for x in self.items) if self.maps else None,
            images=digest([(key, self.root.size(key)) for key in sorted(keys)]),
            sources=self.sources,
            split=split_name(self._places) if any(self.lists) else None,
            split_images=tuple(self._places) if any(self.lists) and is_part else (),
            readers=self.kind.readers,
            settings=self._variables(settings),
            **settings,
            **given,
        )

    def requests(self, identity: Identity) -> list[Request]:
        return [self.request(x, identity) for x in self.selected(identity.limit, identity.offset)]

    def request(
        self, item: Item, identity: Identity, earlier: Sequence[tuple[Item, str]] = ()
    ) -> Request:
        parts = self.prompt(item, identity, earlier)
        prompt = tuple(part if isinstance(part, str) else self._as_sent(part) for part in parts)
        system = identity.protocol.system if identity.system_turn else None
        generation, followed = canonical(identity.generation), identity.protocol.history
        if not all(has_reasoning(start) for start, _ in identity.reasoning_tags):
            # No back end would see that such a reply is reasoning, so all get the longer limit.
            longer = max(generation.get("reasoning_limit", 0), generation["max_new_tokens"])
            generation = generation | {"max_new_tokens": longer}
        # A prompt of one's own may hide the question or its options, which a function still gets.
        apart = identity.protocol.prompt and item.place
        return Request(identity.task, item, prompt, generation, system or "", followed, apart=apart)

    def prompt(
        self, item: Item, identity: Identity, earlier: Sequence[tuple[Item, str]] = ()
    ) -> Prompt:
        """With no sizes, and so without reading an image unless the text states its size."""
        size = partial(self._sent_size, item.image)
        return self.kind.prompt(
            item, identity, Context(size, self._knowledge_of(item.image), earlier)
        )

    def image_keys(self, items: Iterable[Item]) -> list[str]:
        """The images that the items show, in order of first use."""
        keys = (key for item in items for key in (*item.references, item.image))
        return [] if self.protocol.blind else list(dict.fromkeys(keys))

    def require(self, items: Sequence[Item]) -> list[str]:
        """Find or fetch every file that these items need, and check what is quick to check."""
        queries = {item.image: item for item in items}
        if self.maps:
            self.maps.require(queries)
        keys = self.image_keys(queries.values())
        self.root.require(keys)
        for key, item in queries.items():
            check_alike({shown: self._checked(shown) for shown in self.image_keys([item])})
            if keys:
                self.kind.check_image(item, self.size_of(key))
            self._knowledge_of(key)
        return keys

    def _items(self) -> Iterator[Item]:
        entries = annotations.read_entries(self.path, self.kind.entry_type)
        keys = [key for key in entries if not self.sources or source_of(key) in self.sources]
        lists = (self._image_list(path, entries) if path else None for path in self.lists)
        chosen = kept(lite_subset(keys) if self.protocol.lite else keys, *lists)
        for key in filter(chosen.__contains__, keys):
            with naming(f"{self.path}, entry {key!r}"):
                shown = Item(image=key, references=self._references(entries[key]))
                yield from self.kind.items(shown, entries[key], self.protocol, self.settings)

    def _image_list(self, path: Path, keys: Iterable[str]) -> ImageList:
        images = ImageList(path, keys)
        if images.unmatched and self.kind.annotations != pins.QUESTIONS:
            # One list serves both benchmarks, although only defective images have boxes.
            with suppress(MMADError):
                others = annotations.read_entries(
                    self.root.annotation(pins.QUESTIONS), annotations.Entry
                )
                images = ImageList(path, [*keys, *others])
        if images.unmatched:
            lines = images.quoted(images.unmatched)
            raise MMADError(f"{path} names what {self.path} lacks ({lines}). {FORM}")
        return images

    def _references(self, entry: annotations.Entry) -> tuple[str, ...]:
        field = f"{self.protocol.references}_templates"
        references = tuple(getattr(entry, field)[: self.protocol.shots])
        if self.protocol.shots and not references:
            raise ValueError(
                f"{field} is missing or empty, but must list a normal image unless the task has "
                "no references (mmad_0shot, mmad_bbox_0shot)"
            )
        return references

    def _as_sent(self, picture: Picture) -> Picture:
        size = self._sent_size(picture.key)
        return Picture(picture.key, picture.marks, size, self.protocol.dataset)

    def size_of(self, key: str) -> Size:
        return self._checked(key).size

    def _knowledge_of(self, key: str) -> str:
        if not self.protocol.knowledge:
            return ""
        source, category = source_of(key), category_of(key)
        if (source, category) not in self._knowledge:
            raise MMADError(f"{pins.KNOWLEDGE} has no texts for {source}/{category}. Add them.")
        return self._knowledge[source, category]

    def _variables(self, settings: dict[str, Any]) -> dict[str, str]:
        values = {
            "data": None if self.protocol.generated else self.settings.data,
            "sources": ",".join(self.sources) or None,
            **dict(zip(("only", "exclude"), self.lists, strict=True)),
            **settings,
            "expert_maps": self.maps and self.maps.folder,
        }
        return {f"MMAD_{name.upper()}": str(x) for name, x in values.items() if x is not None}


def sent_size(original: Size, protocol: Protocol, settings: Settings) -> Size:
    if not isinstance(protocol.size, int):
        return protocol.size or kind_of(protocol).sent_size(original, settings)
    width, height = (max(1, round(side * protocol.size / max(original))) for side in original)
    return width, height
