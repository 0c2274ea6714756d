"""What all subcommands share: starting, errors, and the safety of inputs."""

import os
import subprocess
import sys

import pytest
from command_line import mmad
from made_runs import question_run, write_lines, write_records, write_samples

from mmad_tasks.core.identity import Model


def start(*arguments, **options):
    """The command in a new process, which lists on stderr the modules that it imported."""
    code = (
        "import atexit, sys; atexit.register(lambda: print(*sys.modules, file=sys.stderr));"
        "from mmad_tasks.command.main import main; sys.exit(main())"
    )
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | options
    return subprocess.run([sys.executable, "-c", code, *arguments], **options)


def test_help_imports_nothing_heavy():
    done = start("--help")
    assert all(name in done.stdout for name in ("prepare", "score", "compare", "report", "submit"))
    assert not {"numpy", "pydantic", "lmms_eval", "torch"} & set(done.stderr.split())


def test_scoring_needs_no_host_and_survives_a_narrow_encoding(tmp_path):
    path = write_records(question_run(4, model=Model(name="模型")), tmp_path)
    done = start("score", path, env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert done.returncode == 0
    assert not {"lmms_eval", "torch", "transformers", "datasets"} & set(done.stderr.split())


def test_a_closed_pipe_leaves_no_traceback(tmp_path):
    reader, writer = os.pipe()
    os.close(reader)
    done = start("score", write_records(question_run(4), tmp_path), stdout=writer)
    os.close(writer)
    assert "BrokenPipeError" not in done.stderr


def test_an_error_is_one_printable_message(tmp_path):
    outcome = mmad("score", tmp_path / "no\x1b[2Jfile", "--json")
    assert (outcome.status, outcome.out) == (1, "")
    assert outcome.err.startswith("mmad: error: Cannot read")
    assert outcome.err.removesuffix("\n").isprintable()


@pytest.mark.parametrize("arguments", [[], ["score"], ["submit", "run", "-o", "bundle"]])
def test_missing_arguments_end_with_usage(arguments):
    with pytest.raises(SystemExit, match="2"):
        mmad(*arguments)


def test_a_report_overwrites_no_input(tmp_path):
    run = question_run(4)
    records, samples = write_records(run, tmp_path), write_samples(run, tmp_path)
    results = write_lines(tmp_path / "20270102_050000_results.json", [{"results": {}}])
    (link := tmp_path / "link.html").symlink_to(records)
    (odd := tmp_path / "run.html").write_bytes(records.read_bytes())
    for source, page in (tmp_path, samples), (results, records), (records, link), (odd, odd):
        before = page.read_bytes()
        assert "would overwrite" in mmad("report", source, "-o", page).err
        assert page.read_bytes() == before


def test_a_report_shows_every_run_of_a_folder_and_replaces_an_earlier_page(tmp_path):
    for name in "first-model", "second-model":
        write_records(question_run(4, model=Model(name=name)), tmp_path / name)
    (page := tmp_path / "report.html").write_text("earlier")
    assert mmad("report", tmp_path, "-o", page).status == 0
    assert all(name in page.read_text() for name in ("first-model", "second-model"))


def test_submit_gets_its_options(tmp_path):
    path, bundle = write_records(question_run(12), tmp_path), tmp_path / "bundle"
    options = ["--trained-on", "none", "--name", "Ours", "--scale", "13B"]
    assert mmad("submit", path, "-o", bundle, *options).status == 0
    assert (bundle / "answers_1_shot_Ours.json").is_file()
    assert any("13B" in file.read_text() for file in bundle.iterdir())
