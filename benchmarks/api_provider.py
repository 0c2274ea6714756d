"""The bill, the pace and the cost of a crash at a provider, against a usual lmms-eval task.

The server counts 1,024 tokens an image and one for four characters. A prefix can be read from its
cache only once the request that wrote it has ended.
"""

import heapq
import json
import os
import random
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks import inputs
from benchmarks.api_client import BASELINES, Row, arrivals, model_arguments, serving, timed

GPT = "gpt-5.6-sol"
WIDTH = 32  # The host's default num_concurrent.
REFERENCES_AN_IMAGE = 2135 / 3832  # In half of the real questions.


def sharing_references(folder: Path, questions: int) -> Path:
    """Tiny images, which share their references as often as the real ones do."""
    path = inputs.make_root(folder, questions, inputs.TINY) / "mmad.json"
    entries, draw = json.loads(path.read_text()), random.Random(0)
    everyone = list(entries.values())
    owners = draw.sample(range(len(everyone)), round(REFERENCES_AN_IMAGE * len(everyone)))
    for n in sorted(set(range(len(everyone))) - set(owners)):
        everyone[n]["random_templates"] = everyone[draw.choice(owners)]["random_templates"]
    path.write_text(json.dumps(entries))
    return folder


def bill(folder: Path, scale: int) -> Iterator[Row]:
    root = sharing_references(folder / "data", 2000 * scale)
    prices = []
    for task in ("mmad", "usual"):
        with serving("provider_server.py", "0.2", "1") as url:
            seen = timed(url, task, root, GPT)[1]
        prices.append(sum(row[3] for row in seen) / sum(row[2] for row in seen))
    ours, usual = prices
    yield (
        "input bill",
        f"{usual / ours:.2f}x less ({ours:.3f} of the list price against {usual:.3f})",
    )


def pace(folder: Path, scale: int) -> Iterator[Row]:
    root = sharing_references(folder / "data", 3200 * scale)
    for task, name in (("mmad", "qwen3-vl"), ("mmad", GPT), ("usual", "qwen3-vl")):
        with serving("provider_server.py", "0.5", "30") as url:
            seen = sorted(timed(url, task, root, name)[1])
        free = [0.0] * WIDTH  # A perfect window: when each of its slots is next free.
        for start, end, *_ in seen:
            heapq.heapreplace(free, free[0] + end - start)
        seconds = max(row[1] for row in seen) - seen[0][0]
        busy = sum(min(end, seen[-1][0]) - start for start, end, *_ in seen)
        full = busy / WIDTH / (seen[-1][0] - seen[0][0])
        yield f"pace of {task} with {name}", f"{max(free) / seconds:.1%} (slots {full:.1%} busy)"


def kill(folder: Path, scale: int) -> Iterator[Row]:
    """Counts the lines that the process has left on the disk."""
    root = sharing_references(folder / "data", 3200)
    for task in ("mmad", "usual"):
        with serving("provider_server.py", "0.5", "1") as url:
            command = [str(Path(sys.executable).with_name("lmms_eval")), "--tasks", task]
            command += ["--model", "openai", "--model_args", model_arguments(url)]
            command += ["--include_path", BASELINES, "--output_path", str(folder / task)]
            environment = os.environ | {"MMAD_DATA": str(root)}
            quiet = subprocess.DEVNULL
            with subprocess.Popen(command, env=environment, stdout=quiet, stderr=quiet) as process:
                answered = 0
                while answered < 1000 and process.poll() is None:
                    time.sleep(0.1)
                    answered += len(arrivals(url))
                process.kill()
            time.sleep(1)  # The server still answers, and bills, what was in flight.
            answered += len(arrivals(url))
        files = (folder / task).rglob("*.jsonl")
        kept = sum(len(path.read_text().strip().splitlines()) for path in files)
        yield f"replies that {task} lost to kill -9", f"{answered - kept} of {answered}"
