import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    """A folder with `mmad_sample`, `mmad_questions` and `official_results`. We ship none."""
    if "MMAD_TEST_DATA" not in os.environ:
        pytest.skip("set MMAD_TEST_DATA to run the tests on real data")
    return Path(os.environ["MMAD_TEST_DATA"]).resolve()


@pytest.fixture(autouse=True)
def default_settings(monkeypatch, tmp_path_factory):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.getbasetemp() / "state"))
    for name in os.environ.keys() - {"MMAD_TEST_DATA"}:
        if name.startswith("MMAD_"):
            monkeypatch.delenv(name)
