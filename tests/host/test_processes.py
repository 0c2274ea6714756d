"""Real processes: exit statuses, kills and ranks."""

import signal
import socket
import threading
from importlib.util import find_spec

import pytest
from live_runs import evaluate, run, scores, start, stored
from made_roots import knows_the_answer
from model_stand_in import Refused
from tiny_models import tiny_smolvlm

from mmad_tasks.models.local.generation import Generator

KEY = "sk-test-0123456789abcdefghij"


def openai(server, *more):
    return ("--model", "openai", "--model_args", server.arguments(), "--tasks", "mmad", *more)


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGTERM, signal.SIGINT])
def test_a_stopped_run_carries_on(stop, server, large_root, tmp_path):
    command = ("lmms_eval", *openai(server, "--output_path", "out"))
    process, once = start(*command, cwd=tmp_path), threading.Lock()

    def model(request):
        if len(server.requests) >= 300 and once.acquire(blocking=False):
            process.send_signal(stop)
        return knows_the_answer(request)

    server.model = model
    process.communicate(timeout=300)
    assert process.returncode != 0

    answered, server.requests = len(server.requests), []
    results = evaluate(server, output=tmp_path / "out")
    reused = stored(tmp_path)[0]["reused"]["count"]
    assert answered - (32 if stop == signal.SIGKILL else 0) <= reused <= answered < 600
    assert (len(server.requests), scores(results)["accuracy"]) == (600 - reused + 20, 100)


def test_failed_requests_give_results_and_a_failing_status_but_no_key(server, root, tmp_path):
    def model(request):
        if "Image 7" in request.question:
            raise Refused(401, f"{'.' * 150} The key {request.key} is wrong")
        return knows_the_answer(request)

    server.model = model
    arguments = [
        part.replace("EMPTY", KEY).replace("retry_", f"proxy=http://me:{KEY}2@proxy,retry_")
        for part in openai(server, "--log_samples")
    ]
    status, printed = run("lmms_eval", *arguments, "--output_path", "out", cwd=tmp_path)
    assert (status, "5 requests failed" in printed) == (1, True)
    assert printed.split("\n\n")[-2].endswith("only the failed requests.")  # Ours comes last.
    texts = [path.read_text() for path in (tmp_path / "out").rglob("*.json*")]
    assert len(texts) == 4  # Results, samples, records and the saved replies.
    assert not [text for text in (printed, *texts) if KEY[:12] in text]


@pytest.mark.parametrize(
    ("command", "model", "variables", "message"),
    [
        ("lmms_eval", "dummy", {"MMAD_DATA": "nowhere"}, "MMAD_DATA names"),
        ("lmms-eval", "dummy", {"MMAD_SEED": "random"}, "MMAD_SEED='random' is not valid"),
        ("lmms-eval", "mmad_hf", {}, "pretrained=NAME"),
        pytest.param(
            *("lmms_eval", "qwen2_5_vl", {}, "needs the package decord"),
            marks=pytest.mark.skipif(bool(find_spec("decord")), reason="decord is installed"),
        ),
    ],
)
def test_bad_input_is_one_message(command, model, variables, message, tmp_path):
    status, printed = run(command, "--model", model, "--tasks", "mmad", cwd=tmp_path, env=variables)
    assert (status, printed.count(message), "Traceback" in printed) == (1, 1, False)


def launch(ranks, *arguments, cwd):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    # Without --multi_gpu, accelerate starts one process on a machine with no GPU.
    launcher = ("launch", "--multi_gpu", "--num_processes", ranks, "--main_process_port", port)
    env = {"OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": ""}
    status, printed = run(
        "accelerate",
        *launcher,
        "-m",
        "lmms_eval",
        *arguments,
        "--verbosity",
        "INFO",
        cwd=cwd,
        env=env,
    )
    assert status == 0, printed
    assert all(f"Running on rank {rank} " in printed for rank in range(ranks)), printed
    return printed


def test_ranks_give_one_process_s_records_and_resume_with_another_count(root, tmp_path):
    model = f"pretrained={tiny_smolvlm(tmp_path / 'tiny')},dtype=float64"
    settings = {"limit": 37, "gen_kwargs": "max_new_tokens=4"}
    evaluate("mmad_hf", output=tmp_path / "1", model_args=model, **settings)
    expected = stored(tmp_path / "1")[1]
    assert len({record["reply"] for record in expected}) > 8

    def launch_into(folder, ranks):
        arguments = ["--model", "mmad_hf", "--model_args", model, "--tasks", "mmad"]
        arguments += [part for name, value in settings.items() for part in (f"--{name}", value)]
        printed = launch(ranks, *arguments, "--output_path", folder, cwd=tmp_path)
        assert stored(tmp_path / folder)[1] == expected
        return printed

    launch_into("2", ranks=2)

    # One process is interrupted after its second batch; three finish the run.
    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Generator, "responses", interrupted_after(2, Generator.responses))
        evaluate("mmad_hf", output=tmp_path / "3", model_args=model, **settings)
    assert "reusing 10 saved replies" in launch_into("3", ranks=3)


def interrupted_after(calls, function):
    left = iter(range(calls))

    def limited(*arguments, **options):
        if next(left, None) is None:
            raise KeyboardInterrupt
        return function(*arguments, **options)

    return limited
