"""`mmad table`, `view` and `report` on full runs with one-letter replies, as real processes."""

import http.client
import random
import re
import resource
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from benchmarks import inputs
from mmad_tasks.core.identity import Model
from mmad_tasks.core.protocol import Protocol
from mmad_tasks.core.request import Response
from mmad_tasks.core.settings import read_settings
from mmad_tasks.evaluation.plan import Plan
from mmad_tasks.runs.run import Run
from mmad_tasks.runs.run_files import write_run

MMAD = Path(sys.executable).with_name("mmad")
RUNS = 20


def measure(folder: Path, scale: int) -> Iterator[tuple[str, str]]:
    runs = _make_runs(folder)
    yield f"mmad table, {RUNS} runs", _timed("table", *runs)
    (folder / "list").write_text("VisA/*")
    yield "the same with --exclude", _timed("table", *runs, "--exclude", folder / "list")
    for count in 1, 2, 4:
        yield (
            f"mmad report, {count} run(s)",
            _timed("report", *runs[:count], "-o", folder / "r.html"),
        )
        yield f"mmad view, {count} run(s)", _viewed(runs[:count])


def _make_runs(folder: Path) -> list[Path]:
    root = inputs.make_root(folder / "data", 39_670, inputs.TINY)
    plan = Plan(Protocol(), replace(read_settings(), data=root))
    info, draw, files = plan.describe(task="mmad", model=Model(name="")), random.Random(0), []
    for n in range(RUNS):
        replies = (
            x.answer if draw.random() < 0.6 else draw.choice([*x.options]) for x in plan.items
        )
        records = [
            plan.kind.score(item, Response(reply=reply), info)
            for item, reply in zip(plan.items, replies, strict=True)
        ]
        run = Run(replace(info, model=Model(name=f"checkpoint-{n}")), records)
        files.append(write_run(run, folder / str(n), "stamp"))
    return files


def _timed(*arguments: str | Path) -> str:
    def cpu() -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    start, before = time.perf_counter(), cpu()
    subprocess.run([MMAD, *arguments], check=True, capture_output=True)
    return f"{time.perf_counter() - start:.1f} s ({cpu() - before:.1f} s of CPU time)"


def _viewed(runs: list[Path]) -> str:
    """The times from the command's start until each part has been received."""
    start = time.perf_counter()
    with subprocess.Popen([MMAD, "view", *runs], stdout=subprocess.PIPE, text=True) as server:
        try:
            connection = http.client.HTTPConnection(re.findall("//(.*?)/", next(server.stdout))[0])
            connection.request("GET", "/")
            page = connection.getresponse()
            for _ in runs:  # A run's headline ends with its signature.
                next(line for line in page if b"Signature" in line)
            top = time.perf_counter() - start
            page.read()
            whole = time.perf_counter() - start
            connection.request("GET", "/cards/0-12?run=1&verdict=wrong&source=VisA")
            connection.getresponse().read()
            filtered = time.perf_counter() - start - whole
        finally:
            server.terminate()
    return f"first screen {top:.1f} s, whole page {whole:.1f} s, a filter {filtered:.2f} s"
