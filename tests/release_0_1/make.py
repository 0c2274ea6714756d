"""How the files beside this one were made. It runs with release 0.1.0 installed, not with today's.

PYTHONPATH=tests python tests/release_0_1/make.py
"""

import hashlib
import json
import os
import shutil
import tempfile
from pathlib import Path

import numpy as np
from made_roots import knows_the_answer, make_box_root, make_root, save_noise
from model_stand_in import ModelServer, Refused
from PIL import Image

HERE = Path(__file__).parent
# The address is part of a saved run's name. So it is fixed, and the server acts as its proxy.
ARGUMENTS = "model=gpt-4o,base_url=http://127.0.0.1:9/v1,max_retries=1,retry_backoff_s=0"
SHRUNK = "VisA/pcb/test/bad/00004.png"


def variables(folder, server):
    root = make_box_root(make_root(folder / "data"), {(640, 480): [(10, 20, 300, 200)]})
    Image.open(root / SHRUNK).resize((1300, 900), Image.Resampling.NEAREST).save(root / SHRUNK)
    for key in json.loads((root / "mmad.json").read_text()):
        save_noise(path := folder / "maps" / key)
        Image.open(path).convert("F").save(path, "TIFF")  # The grey that 0.1.0 makes of colours.
    proxy = {"HTTP_PROXY": server.url, "http_proxy": server.url, "NO_PROXY": "", "no_proxy": ""}
    paths = {"MMAD_DATA": str(root), "MMAD_EXPERT_MAPS": str(folder / "maps")}
    return proxy | paths | {"OPENAI_API_KEY": "EMPTY"}


def sent(request):
    """A digest of a request's text and pixels, in their order."""
    images = (f"{x.size} {hashlib.sha256(np.array(x)).hexdigest()}" for x in request.images)
    parts = [part["text"] if "text" in part else next(images) for part in request.parts]
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:6]


def model(request):
    if "locate" in request.text:
        return "[15, 40, 470, 400]"
    if request.question == "Image 7, question 2?":
        raise Refused(404, "Not found")
    if request.question == "Image 6, question 1?":
        return "I see a rusty", 2048
    return "Dent." if "question 3" in request.question else knows_the_answer(request)


def main():
    from live_runs import TASK_FOLDER, evaluate, run

    folder = Path(tempfile.mkdtemp(dir="/tmp", prefix="parts"))
    with ModelServer(lambda request: "A") as server:
        os.environ.update(variables(folder, server))
        digests = {}
        for task in sorted(path.stem for path in TASK_FOLDER.glob("*.yaml")):
            for simple in (False, True):
                server.requests.clear()
                evaluate("openai", task, model_args=ARGUMENTS, force_simple=simple)
                digests[task + " simple" * simple] = " ".join(sorted(map(sent, server.requests)))
        (HERE / "sent.json").write_text(json.dumps(digests, indent=0) + "\n")

        server.model = model
        flags = ("--model", "openai", "--model_args", ARGUMENTS, "--output_path", "out")
        run("lmms_eval", *flags, "--tasks", "mmad,mmad_bbox", "--log_samples", cwd=folder)
    shutil.copytree(folder / "out", HERE / "out", ignore=shutil.ignore_patterns("*_results.json"))


if __name__ == "__main__":
    main()
