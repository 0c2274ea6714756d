import threading

import pytest

from mmad_tasks.boxes.kind import Boxes
from mmad_tasks.command.report.server import Viewer
from mmad_tasks.questions.kind import Questions


@pytest.fixture
def small_benchmark(monkeypatch):
    """The default made runs count as full."""
    monkeypatch.setattr(Questions, "official_units", 120)
    monkeypatch.setattr(Boxes, "official_units", 24)


@pytest.fixture
def serve():
    """Start `mmad view`'s server for some runs, in this process."""
    servers = []

    def start(*runs):
        servers.append(server := Viewer(runs, 0))
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        return server

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()
