"""The one place that tells the kinds of task apart."""

from typing import Any

from mmad_tasks.boxes.kind import Boxes, Probe
from mmad_tasks.core.kind import Kind
from mmad_tasks.core.protocol import Protocol
from mmad_tasks.questions.kind import Questions

_KINDS: dict[str, Kind[Any, Any]] = {kind.name: kind for kind in (Questions(), Boxes(), Probe())}


def kind_of(protocol: Protocol) -> Kind[Any, Any]:
    return _KINDS["probe" if protocol.dataset == "probe" else protocol.asks]
