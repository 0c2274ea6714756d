import pytest

from mmad_tasks.boxes.kind import Boxes
from mmad_tasks.questions.kind import Questions


@pytest.fixture
def small_benchmark(monkeypatch):
    """The default made runs count as full."""
    monkeypatch.setattr(Questions, "official_units", 120)
    monkeypatch.setattr(Boxes, "official_units", 24)
