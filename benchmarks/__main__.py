"""Run every benchmark beside its baseline: python -m benchmarks [PART ...] [--scale 10]"""

import argparse
import contextlib
import io
import tempfile
from pathlib import Path

from benchmarks import api_client, api_provider, functions, lite_error, local_model, many_runs

PARTS = {
    "local": local_model.headline,
    "local-tasks": local_model.other_tasks,
    "sharing": local_model.ways_of_sharing,
    "api": api_client.headline,
    "paths": api_client.other_paths,
    "bill": api_provider.bill,
    "pace": api_provider.pace,
    "kill": api_provider.kill,
    "full": api_client.full_size,
    "runs": many_runs.measure,
    "functions": functions.measure,
    "lite": lite_error.measure,
    "limit": lite_error.on_real_answers,
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument(
    "parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)} (default: all)"
)
parser.add_argument("--scale", type=int, default=1, help="multiplies the size of the inputs")
arguments = parser.parse_args()
if unknown := set(arguments.parts) - set(PARTS):
    parser.error(f"there is no part {unknown.pop()}")

for part in arguments.parts or PARTS:
    host_output = io.StringIO()
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.redirect_stdout(host_output),
        contextlib.redirect_stderr(host_output),
    ):
        rows = list(PARTS[part](Path(folder), arguments.scale))
    for name, result in rows:
        print(f"{name:44}{result}", flush=True)
