"""Running the host from tests: in this process, which is quick, or as a real one."""

import gc
import json
import os
import signal
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

from mmad_tasks.evaluation.task_files import TASK_FOLDER

SCRIPTS = Path(sys.executable).parent


@cache
def task_manager(*folders):
    """Without the host's own tasks, which take seconds to index."""
    from lmms_eval.tasks import TaskManager

    gc.freeze()  # The host collects garbage after each run, which would scan all that it imported.
    return TaskManager(include_path=[str(TASK_FOLDER), *map(str, folders)], include_defaults=False)


def evaluate(model, tasks="mmad", output=None, folders=(), **options):
    """`model` is a stand-in server, a back end's name or a model object."""
    from lmms_eval.evaluator import simple_evaluate
    from lmms_eval.loggers import EvaluationTracker

    if hasattr(model, "arguments"):
        arguments = model.arguments(options.pop("name", "stand-in")) + options.pop("extra", "")
        model, options = options.pop("backend", "openai"), {"model_args": arguments} | options
    return simple_evaluate(
        model=model,
        tasks=tasks.split(","),
        task_manager=task_manager(*folders),
        evaluation_tracker=EvaluationTracker(str(output)) if output else None,
        **options,
    )


def task_file(parent, protocol):
    """A new folder that defines the task `mine`."""
    folder = Path(tempfile.mkdtemp(dir=parent))
    head = "task: mine\nclass: !function mmad_tasks.host.task.MMADTask\n"
    (folder / "mine.yaml").write_text(f"{head}protocol: {json.dumps(protocol)}")
    return folder


def scores(results, task="mmad"):
    return {name.removesuffix(",none"): x for name, x in results["results"][task].items()}


def stored(output, task="mmad"):
    """The header and the records of a task's newest run in an output folder."""
    path = max(Path(output).rglob(f"*_records_{task}.jsonl"), key=lambda p: p.stat().st_mtime_ns)
    header, *records = map(json.loads, path.read_text().splitlines())
    return header, records


def unfinished(output):
    return list(Path(output).rglob("unfinished_*"))


def start(*command, cwd, env=None):
    return subprocess.Popen(
        [str(SCRIPTS / command[0]), *map(str, command[1:])],
        cwd=cwd,
        env=os.environ | (env or {}),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
        # A background job inherits an ignored SIGINT, and Python would leave it so.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )


def run(*command, cwd, env=None):
    """A script's exit status and all that it printed."""
    process = start(*command, cwd=cwd, env=env)
    printed = process.communicate(timeout=900)[0]
    return process.returncode, printed
