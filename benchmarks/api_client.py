"""Our cost as an API client, against a usual lmms-eval task, through `--model openai`.

The images come in equal numbers at the four sources' sizes, and no reference recurs. Most of our
time goes to Lanczos resampling. A box task has one request an image, so it shares nothing.
"""

import json
import os
import subprocess
import sys
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import psutil
from lmms_eval.evaluator import simple_evaluate
from lmms_eval.loggers import EvaluationTracker
from lmms_eval.tasks import TaskManager

from benchmarks import inputs
from mmad_tasks.evaluation.task_files import TASK_FOLDER

BASELINES = str(Path(__file__).with_name("baselines"))
Row = tuple[str, str]


@contextmanager
def serving(script: str = "instant_server.py", *arguments: str) -> Iterator[str]:
    command = [sys.executable, str(Path(__file__).with_name(script)), *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield f"http://127.0.0.1:{int(process.stdout.readline())}/v1"
        finally:
            process.kill()


def model_arguments(url: str, name: str = "qwen3-vl") -> str:
    return f"model={name},base_url={url},api_key=EMPTY"


def arrivals(url: str) -> list[Any]:
    with urllib.request.urlopen(url) as response:
        return json.load(response)


def timed(
    url: str, task: str, root: Path, name: str = "qwen3-vl", **options: Any
) -> tuple[float, list[Any]]:
    """Seconds a request for a whole evaluation, imports aside, and what the server saw."""
    os.environ["MMAD_DATA"] = str(root)
    manager = TaskManager(include_path=[str(TASK_FOLDER), BASELINES], include_defaults=False)
    start = time.perf_counter()
    simple_evaluate(
        model="openai",
        model_args=model_arguments(url, name),
        tasks=[task],
        task_manager=manager,
        evaluation_tracker=EvaluationTracker(str(root.parent / "results")),
        **options,
    )
    seconds = time.perf_counter() - start
    seen = arrivals(url)
    return seconds / len(seen), seen


def near_share(seen: list[tuple[float, int]]) -> float:
    """Of the requests whose images came before, the share within 32 requests of the last such."""
    last: dict[int, int] = {}
    gaps = []
    for n, (_, images) in enumerate(seen):
        if images in last:
            gaps.append(n - last[images])
        last[images] = n
    return sum(gap <= 32 for gap in gaps) / len(gaps)


def compared(name: str, ours: float, usual: float) -> Row:
    return name, f"{usual / ours:.1f}x ({1000 * ours:.1f} ms a request against {1000 * usual:.0f})"


def headline(folder: Path, scale: int) -> Iterator[Row]:
    with serving() as url:
        timed(url, "mmad_demo", folder / "unused")  # The first call pays for imports.
        # The usual task's cost is the same for each request, so a few of each source are enough.
        usual, _ = timed(url, "usual", inputs.make_root(folder / "few", 38))
        ours, seen = timed(url, "mmad", inputs.make_root(folder / "many", 474 * scale))
    yield compared("mmad through openai", ours, usual)
    yield "requests near their images' last use", f"{near_share(seen):.1%}"


def other_paths(folder: Path, scale: int) -> Iterator[Row]:
    few, many = inputs.make_root(folder / "few", 19), inputs.make_root(folder / "many", 190 * scale)
    with serving() as url:
        timed(url, "mmad_demo", folder / "unused")
        usual, _ = timed(url, "usual", few)
        yield compared("folders", timed(url, "mmad", many)[0], usual)
        yield compared("zips", timed(url, "mmad", inputs.zipped(many, folder / "zips"))[0], usual)
        yield compared("mmad_circular", timed(url, "mmad_circular", many)[0], usual)
        yield compared("mmad_bbox", timed(url, "mmad_bbox", many)[0], usual)
        usual, _ = timed(url, "usual", few, force_simple=True)
        yield compared("a simple back end", timed(url, "mmad", many, force_simple=True)[0], usual)
        usual, _ = timed(url, "usual", inputs.make_root(folder / "few8", 19, references=8))
        many = inputs.make_root(folder / "many8", 57 * scale, references=8)
        yield compared("mmad_8shot", timed(url, "mmad_8shot", many)[0], usual)


def full_size(folder: Path, scale: int) -> Iterator[Row]:
    """The real `lmms_eval` process on 39,670 questions with tiny images, whatever the scale."""
    root = inputs.make_root(folder / "full", 39_670, inputs.TINY)

    def process(*command: str) -> tuple[float, float]:
        """Its seconds, and its peak memory in GiB."""
        start = time.perf_counter()
        child = psutil.Popen(
            [str(Path(sys.executable).with_name(command[0])), *command[1:]],
            env=os.environ | {"MMAD_DATA": str(root)},
            cwd=folder,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        peak = 0  # Sampled, since the system's own figure starts from this process's peak.
        while child.poll() is None:
            peak = max(peak, child.memory_info().rss)
            time.sleep(0.02)
        assert child.returncode == 0, command
        return time.perf_counter() - start, peak / 2**30

    def evaluation(task: str, output: str, *model: str) -> tuple[float, float]:
        return process(
            "lmms_eval",
            "--model",
            *model,
            "--tasks",
            task,
            "--include_path",
            BASELINES,
            "--output_path",
            output,
        )

    with serving() as url:
        seconds, memory = evaluation("mmad", "api", "openai", "--model_args", model_arguments(url))
        times = [arrival for arrival, _ in arrivals(url)]
    tenth = len(times) // 10
    pace = (times[-1] - times[-tenth]) / (times[tenth - 1] - times[0])
    yield "39,670 requests: last tenth over first", f"{pace:.2f}x ({seconds:.0f} s in all)"
    yield "39,670 requests: peak memory", f"{memory:.2f} GiB"

    # The host's dummy model answers without looking, which leaves start-up and scoring.
    ours, theirs = (evaluation(task, task, "dummy")[0] for task in ("mmad", "do_nothing"))
    yield "start-up and scoring", f"{ours - theirs:+.1f} s ({ours:.1f} s against {theirs:.1f})"

    for command in (
        ["--help"],
        ["score", "api"],
        ["compare", "api", "mmad"],
        ["report", "api", "-o", "report.html"],
        ["submit", "api", "-o", "bundle", "--trained-on", "none"],
    ):
        yield f"mmad {command[0]}", f"{process('mmad', *command)[0]:.1f} s"
