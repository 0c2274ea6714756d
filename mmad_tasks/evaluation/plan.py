"""What a task asks: its protocol and the settings, applied to a dataset root."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from mmad_tasks.boxes.formats import Size, sent_size
from mmad_tasks.boxes.parsing import PARSER_VERSION
from mmad_tasks.core.image_keys import category_of, lite_subset, source_of
from mmad_tasks.questions.matching import MATCHER_VERSION
from mmad_tasks.boxes.families import Family
from mmad_tasks.questions.wording import Picture, Prompt, box_prompt, question_prompt
from mmad_tasks.core.protocol import Protocol
from mmad_tasks.questions.question import Question, all_rotations, shuffled
from mmad_tasks.core.run import BoxQuery, Item
from mmad_tasks.dataset import annotations, pins
from mmad_tasks.dataset.expert import ExpertMaps
from mmad_tasks.dataset.generated import generated_root
from mmad_tasks.dataset.images import opened
from mmad_tasks.dataset.roots import Root, open_root
from mmad_tasks.dataset.settings import Settings
from mmad_tasks.errors import MMADError


def root_for(protocol: Protocol, location: Path | None) -> Root:
    generated = protocol.dataset != "mmad"
    return open_root(Path(generated_root(protocol.dataset).name) if generated else location)


class Plan:
    """A task's items, one a request, with an image's items together."""

    def __init__(self, protocol: Protocol, settings: Settings) -> None:
        self.protocol, self.settings = protocol, settings
        self.root = root_for(protocol, settings.data)
        self.sources = settings.sources if protocol.dataset == "mmad" else ()
        self.maps = ExpertMaps(settings.expert_maps) if protocol.expert else None

        asks_boxes = protocol.asks == "boxes"
        self.path = self.root.annotation(pins.annotation_name(protocol.asks))
        self.items: Sequence[Item] = list(self._box_queries() if asks_boxes else self._questions())
        if not self.items:
            raise MMADError(
                f"{self.path} has nothing for this task in the chosen sources. Choose another "
                "task, or change MMAD_SOURCES or MMAD_DATA."
            )

        # The hash of every input that can move a score, images aside.
        self.hashes = {"data": annotations.sha256_of(self.path)}
        self._knowledge: dict[tuple[str, str], str] = {}
        if protocol.knowledge:
            path = self.root.annotation(pins.KNOWLEDGE)
            self._knowledge = annotations.read_knowledge(path)
            self.hashes["texts"] = annotations.sha256_of(path)
        if self.maps:
            self.hashes["maps"] = self.maps.sha256(item.image for item in self.items)

    def prompt(self, item: Item, interleaved: bool = True, family: Family | None = None) -> Prompt:
        if isinstance(item, BoxQuery):
            return box_prompt(item, family)
        knowledge = self._knowledge_of(item.image) if self.protocol.knowledge else ""
        return question_prompt(item, self.protocol, knowledge, interleaved)

    def pictures(self, items: Iterable[Item]) -> list[Picture]:
        """The distinct pictures that the items show, in order of first use."""
        one_of_each_image = {item.image: item for item in items}.values()
        parts = (part for item in one_of_each_image for part in self.prompt(item))
        return list(dict.fromkeys(part for part in parts if isinstance(part, Picture)))

    def image_count(self, item: Item) -> int:
        return len(item.references) + (not self.protocol.blind) + bool(self.protocol.expert)

    def variables(self) -> dict[str, str]:
        """The settings that bear on this task, as the environment variables that give them."""
        settings, boxes = self.settings, self.protocol.asks == "boxes"
        values = {
            "MMAD_DATA": settings.data if self.protocol.dataset == "mmad" else None,
            "MMAD_SOURCES": ",".join(self.sources) or None,
            "MMAD_SEED": None if boxes else settings.seed,
            "MMAD_MAX_PIXELS": None if boxes else settings.max_pixels,
            "MMAD_BOX_SIZE": settings.box_size if boxes else None,
            "MMAD_EXPERT_MAPS": settings.expert_maps if self.maps else None,
        }
        return {name: str(value) for name, value in values.items() if value is not None}

    def signature(self, task: str, version: object, box_format: str | None) -> str:
        """One line with all that can move the score, but for the model and its generation."""
        fields = {"task": task, "v": version, **self.protocol.departures()}
        fields |= {name: digest[:12] for name, digest in self.hashes.items()}
        fields["sources"] = ",".join(self.sources) or "all"
        if self.protocol.asks == "boxes":
            fields |= {
                "size": self.settings.box_size,
                "format": box_format,
                "parser": PARSER_VERSION,
            }
        else:
            fields |= {"seed": self.settings.seed, "pixels": self.settings.max_pixels}
            fields["matcher"] = MATCHER_VERSION
        return "|".join(f"{name}:{value}" for name, value in fields.items())

    def require(self, items: Sequence[Item]) -> None:
        """Find or fetch every file that these items need, and check what is quick to check."""
        if self.maps:
            self.maps.require(item.image for item in items)
        keys = list(dict.fromkeys(picture.key for picture in self.pictures(items)))
        self.root.require(keys)
        sizes = {key: self._size_of(key) for key in keys}
        for item in items:
            if isinstance(item, BoxQuery) and sizes[item.image] != item.size:
                raise MMADError(
                    "{} is {}x{}, but {} says {}x{}, so its boxes would not fit. Use the original "
                    "image.".format(item.image, *sizes[item.image], self.path, *item.size)
                )

    def _size_of(self, key: str) -> Size:
        """From the header alone, which also shows a file that is no image or too large."""
        with self.root.open(key) as file, opened(file, key) as image:
            return image.size

    def _questions(self) -> Iterator[Question]:
        entries = annotations.read_entries(self.path, annotations.QuestionEntry)
        for key in self._chosen(entries):
            references = self._references(key, entries[key])
            for number, stored in enumerate(entries[key].conversation):
                question = Question(
                    image=key,
                    references=references,
                    number=number,
                    stored_letters={letter: letter for letter in stored.options},
                    **vars(stored),
                )
                if self.protocol.subtask in (None, question.subtask):
                    question = shuffled(question, self.settings.seed)
                    yield from all_rotations(question) if self.protocol.circular else [question]

    def _box_queries(self) -> Iterator[BoxQuery]:
        entries = annotations.read_entries(self.path, annotations.BoxEntry)
        for key in self._chosen(entries):
            size = (entries[key].width, entries[key].height)
            yield BoxQuery(
                image=key,
                references=self._references(key, entries[key]),
                size=size,
                sent_size=sent_size(size, self.settings.box_size),
                true_boxes=tuple(entries[key].gt_boxes),
            )

    def _chosen(self, keys: Iterable[str]) -> list[str]:
        keys = [key for key in keys if not self.sources or source_of(key) in self.sources]
        subset = lite_subset(keys) if self.protocol.lite else set(keys)
        return [key for key in keys if key in subset]

    def _references(self, key: str, entry: annotations.Entry) -> tuple[str, ...]:
        field = f"{self.protocol.references}_templates"
        references = tuple(getattr(entry, field)[: self.protocol.shots])
        if self.protocol.shots and not references:
            raise MMADError(
                f"{self.path}, entry {key!r}: {field} is missing or empty. List a normal image "
                "there, or run a task without references (mmad_0shot, mmad_bbox_0shot)."
            )
        return references

    def _knowledge_of(self, key: str) -> str:
        source, category = source_of(key), category_of(key)
        if (source, category) not in self._knowledge:
            raise MMADError(f"{pins.KNOWLEDGE} has no texts for {source}/{category}. Add them.")
        return self._knowledge[source, category]
