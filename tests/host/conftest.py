import logging

import pytest
from made_roots import knows_the_answer, make_root
from model_stand_in import ModelServer


@pytest.fixture
def server():
    with ModelServer(knows_the_answer) as server:
        yield server


@pytest.fixture
def root(tmp_path, monkeypatch):
    """Eight images with 40 questions, as MMAD_DATA. A path with `good` must not look normal."""
    folder = make_root(tmp_path / "good" / "my data")
    monkeypatch.setenv("MMAD_DATA", str(folder))
    return folder


@pytest.fixture
def large_root(tmp_path, monkeypatch):
    """600 questions: enough for several rounds."""
    monkeypatch.setenv("MMAD_DATA", str(make_root(tmp_path / "data", images=120)))


@pytest.fixture
def notices(caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("mmad_tasks"), "handlers", [caplog.handler])
    caplog.set_level(logging.INFO, "mmad_tasks")
    return caplog
