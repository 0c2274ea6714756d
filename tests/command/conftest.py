import pytest

from mmad_tasks.benchmark import leaderboard


@pytest.fixture
def small_benchmark(monkeypatch):
    """The default made runs count as full."""
    monkeypatch.setattr(leaderboard, "OFFICIAL_QUESTIONS", 120)
    monkeypatch.setattr(leaderboard, "OFFICIAL_IMAGES", 24)
