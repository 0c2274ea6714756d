import functools
import json

import pytest
import tiny_models
from transformers import CONFIG_MAPPING

from mmad_tasks.errors import log, notice_once
from mmad_tasks.models.local import MMADHF, architectures


@pytest.fixture(scope="session")
def checkpoint(tmp_path_factory):
    @functools.cache
    def build(architecture):
        if architecture not in CONFIG_MAPPING:
            pytest.skip("this release of transformers lacks the architecture")
        folder = tiny_models.tiny_checkpoint(architecture, tmp_path_factory.mktemp(architecture))
        # Like Qwen2.5-VL's. So many end tokens make replies end at different steps.
        settings = {"do_sample": True, "temperature": 5.0, "repetition_penalty": 1.3}
        path = folder / "generation_config.json"
        path.write_text(json.dumps(settings | {"eos_token_id": list(range(20, 27))}))
        return str(folder)

    return build


@pytest.fixture(autouse=True)
def as_if_tested(monkeypatch):
    """Under an older release, mmad_hf would otherwise hide a fault by falling back."""
    monkeypatch.setattr(architectures, "IS_OLD", False)


@pytest.fixture
def load(checkpoint):
    def load(architecture="qwen2_5_vl", **arguments):
        return MMADHF(checkpoint(architecture), **{"dtype": "float64", "device": "cpu"} | arguments)

    return load


@pytest.fixture
def warnings(monkeypatch):
    notice_once.cache_clear()
    messages = []
    monkeypatch.setattr(log, "warning", messages.append)
    return messages
