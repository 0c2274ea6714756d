"""The one prompt builder. It fills a Jinja template, whether that is official or a user's own.

A template gets texts and numbers, and for an image only a mark. So it can reach neither the answer
nor an image's path, which gives the answer away.
"""

import re
import traceback
import uuid
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any

from jinja2 import StrictUndefined, Template, TemplateSyntaxError, meta, nodes
from jinja2.sandbox import ImmutableSandboxedEnvironment

from mmad_tasks.core.identity import Identity
from mmad_tasks.core.image_keys import category_of, is_normal, source_of
from mmad_tasks.core.protocol import Protocol
from mmad_tasks.core.request import Item, Picture, Prompt, Size, joined
from mmad_tasks.errors import MMADError

NAMES = ("query", "references", "source", "category", "width", "height")  # For every kind.

# No model ever sees this number, so neither a reply nor a dataset can forge an image's mark.
_SECRET = uuid.uuid4().int
_MARK = re.compile(rf"\(\({_SECRET}\.(\d+)\)\)")


class _Absent(StrictUndefined):
    """What the protocol lacks. A template may test for it, but not print it."""

    __slots__ = ()

    def __bool__(self) -> bool:  # type: ignore[override]
        return False


_JINJA = ImmutableSandboxedEnvironment(undefined=StrictUndefined)
_JINJA.globals.clear()
del _JINJA.filters["random"]  # A prompt must be the same in every process.


@dataclass(frozen=True)
class Context:
    """What a prompt needs beside its item."""

    sent_size: Callable[[], Size] = lambda: (0, 0)  # The query's, which may take reading its file.
    knowledge: str = ""
    earlier: Sequence[tuple[Any, str]] = ()  # The image's earlier items, each with its reply.


class _Marks(tuple[str, ...]):
    def __str__(self) -> str:
        return "".join(self)


def filled(template: str, item: Item, identity: Identity, context: Context, **texts: Any) -> Prompt:
    """One user turn, as the back end gets it. A text that is None is absent."""
    protocol = identity.protocol
    pictures = [Picture(item.image), Picture(item.image, protocol.expert)]
    pictures += map(Picture, item.references)
    query, expert, *references = _marks(len(pictures))
    category = category_of(item.image)
    values = texts | {
        "query": None if protocol.blind else query,
        "expert": expert if protocol.expert else None,
        "references": _Marks(references),
        "source": source_of(item.image),
        # In a root without category folders, the name in that place would be the answer.
        "category": None if is_normal(f"{category}/") else category,
    }
    if not _names_in(template).keys().isdisjoint(("width", "height")):
        values["width"], values["height"] = (None, None) if protocol.blind else context.sent_size()
    values |= {name: _absent(name) for name, value in values.items() if value is None}
    try:
        pieces = _MARK.split(_compiled(template).render(values))
    except Exception as error:  # Whatever an expression in the template raises.
        frames = traceback.extract_tb(error.__traceback__)
        line = next((x.lineno for x in reversed(frames) if x.filename == "<template>"), 1)
        raise MMADError(
            f"The prompt of the task {identity.task}, line {line}, for {item.image}: {error}. "
            "Correct it there."
        ) from None
    parts = [pictures[int(x)] if n % 2 else x for n, x in enumerate(pieces) if x]
    if protocol.system and not identity.system_turn:
        parts.insert(0, f"{protocol.system}\n\n")
    return joined(
        parts if identity.interleaved else sorted(parts, key=lambda x: isinstance(x, str))
    )


def check_template(protocol: Protocol, known: Collection[str]) -> None:
    """Raise a ValueError unless the protocol's own prompt, if any, shows all that it claims."""
    if protocol.prompt is None:
        return
    exist = f"The names that exist are {', '.join(known)}"
    try:
        names = _names_in(protocol.prompt)
    except TemplateSyntaxError as error:
        cause = str(error.message).rstrip(".")
        raise ValueError(f"prompt, line {error.lineno}: {cause}. {exist}") from None
    for name, line in names.items():
        if name not in known:
            raise ValueError(f"prompt, line {line}: there is no {name!r}. {exist}")
    claims = {
        "query": (not protocol.blind, "set blind: true"),
        "references": (protocol.shots, "set shots: 0"),
        **{
            x: (getattr(protocol, x), f"drop the key {x}")
            for x in ("expert", "knowledge", "history")
        },
    }
    for name, (claimed, otherwise) in claims.items():
        if claimed and name not in names:
            raise ValueError(f"prompt never shows {{{{ {name} }}}}. Add it, or {otherwise}")
    for name in re.findall(r"\{\s*(question|options)\s*\}", protocol.prompt):
        if name not in names:
            raise ValueError(f"prompt would send {{{name}}} as it stands. Write {{{{ {name} }}}}")


def shows(template: str, name: str) -> bool:
    with suppress(TemplateSyntaxError):  # Which `check_template` explains.
        return name in _names_in(template)
    return False


@cache
def _names_in(template: str) -> dict[str, int]:
    """The names that a template needs, each with the first line that has it."""
    tree = _JINJA.parse(template)
    needed = meta.find_undeclared_variables(tree)
    lines: dict[str, int] = {}
    for node in tree.find_all(nodes.Name):
        if node.name in needed:
            lines.setdefault(node.name, node.lineno)
    return lines


@cache
def _compiled(template: str) -> Template:
    return _JINJA.from_string(template)


@cache
def _marks(count: int) -> list[str]:
    return [f"(({_SECRET}.{n}))" for n in range(count)]


@cache
def _absent(name: str) -> _Absent:
    return _Absent(hint=f"this protocol has no {name}")
