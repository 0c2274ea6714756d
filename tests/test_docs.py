"""The commands and examples that the docs show."""

import re
import shlex
import sys
from pathlib import Path

import pytest
from command_line import mmad_json
from live_runs import evaluate, run, scores, stored
from made_roots import knows_the_answer, make_root, save_noise
from model_stand_in import ModelServer

from mmad_tasks.command.main import _parser
from mmad_tasks.core.settings import read_settings
from mmad_tasks.evaluation.task_files import TASK_FOLDER

PROJECT = Path(__file__).parents[1]
PAGES = [PROJECT / "README.md", *sorted((PROJECT / "docs").glob("*.md"))]
TASKS = {path.stem for path in TASK_FOLDER.glob("*.yaml")}


def blocks(page, language):
    text = (PROJECT / page).read_text()
    return re.findall(rf"^```(?:{language})\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


def commands(page):
    """Each shell command's variables, and its words."""
    for block in blocks(page, "bash|sh"):
        for line in re.split(r"\n|&&", block.replace("\\\n", "")):
            words = shlex.split(line.removeprefix("export "), comments=True)
            variables = dict(word.split("=", 1) for word in words if re.match(r"[A-Z_]+=", word))
            yield variables, words[len(variables) :]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_parse_and_name_real_tasks_and_settings(page, monkeypatch):
    from lmms_eval.__main__ import parse_eval_args
    from lmms_eval.models import get_model_manifest

    for variables, words in commands(page):
        for name in (name for name in variables if name.startswith("MMAD_")):
            before = read_settings()
            monkeypatch.setenv(name, variables[name])
            assert read_settings() != before or name == "MMAD_TEST_DATA"
            monkeypatch.delenv(name)
        if words[:1] == ["mmad"]:
            _parser().parse_args(words[1:])
        if starts := [n for n, word in enumerate(words) if word.endswith("lmms_eval")]:
            monkeypatch.setattr(sys, "argv", words[starts[0] :])
            arguments = parse_eval_args()[1]
            get_model_manifest(arguments.model)
            assert arguments.include_path or set(arguments.tasks.split(",")) <= TASKS


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w-]", "", x.lower().replace(" ", "-")) for x in headings]


def test_every_task_is_documented():
    text = "".join((PROJECT / "docs" / name).read_text() for name in ("tasks.md", "boxes.md"))
    assert not [task for task in TASKS if f"`{task}`" not in text]


def test_ci_runs_the_readmes_test_command():
    assert blocks("README.md", "bash")[1].strip() in (PROJECT / ".ci/run").read_text()


def test_the_readmes_demo_runs_with_the_real_model(tmp_path):
    variables, words = next(c for c in commands("README.md") if ".venv/bin/lmms_eval" in c[1])
    status, printed = run("lmms_eval", *words[1:], cwd=tmp_path, env=variables)
    assert status == 0, printed
    records = stored(tmp_path, "mmad_demo")[1]
    assert len(records) == 28
    assert sum(record["rule"] in ("letter", "stated") for record in records) > 20
    assert mmad_json("score", tmp_path)["accuracy"] > 35  # Chance gives 28.6.
    _, words = next(c for c in commands("README.md") if ".venv/bin/mmad" in c[1])
    assert run("mmad", *words[1:], cwd=tmp_path)[0] == 0
    assert "mmad_demo" in (tmp_path / "report.html").read_text()


def test_the_prompt_shown_is_the_one_sent(monkeypatch):
    monkeypatch.setenv("MMAD_SEED", "stored")
    with ModelServer() as server:
        evaluate(server, "mmad_demo", limit=1)
    sent = "".join(part.get("text", "<image>") for part in server.requests[0].parts)
    assert sent == blocks("docs/tasks.md", "text")[0]


def test_the_example_of_a_users_protocol(tmp_path, monkeypatch):
    monkeypatch.setenv("MMAD_DATA", str(make_root(tmp_path / "data")))
    (tmp_path / "mine.yaml").write_text(blocks("docs/tasks.md", "yaml")[0])
    with ModelServer(knows_the_answer) as server:
        results = evaluate(server, "similar_with_knowledge", folders=[tmp_path])
    assert scores(results, "similar_with_knowledge")["defect_classification"] == 100
    assert ["domain knowledge" in request.text for request in server.requests] == [True] * 4
    assert server.requests[0].body["max_tokens"] == 2048
    assert "|shots:4|references:similar|" in results["mmad"]["similar_with_knowledge"]["signature"]


def test_the_example_of_a_users_parts(tmp_path, monkeypatch):
    monkeypatch.setenv("MMAD_DATA", str(tmp_path))
    (example,) = blocks("docs/data.md", "json")
    (tmp_path / "mmad.json").write_text(example)
    for key in re.findall(r'"(Acme/.*?)"', example):
        save_noise(tmp_path / key)
    with ModelServer(lambda request: "Yes, it is bent.") as server:
        results = evaluate(server)
    assert results["mmad"]["mmad"]["by_source"]["Acme"]["accuracy"] == 100


def test_the_example_of_a_users_prompt(tmp_path, monkeypatch):
    monkeypatch.setenv("MMAD_DATA", str(make_root(tmp_path / "data")))
    (tmp_path / "mine.yaml").write_text(blocks("docs/tasks.md", "yaml")[1])
    with ModelServer() as server:
        evaluate(server, "my_paper", folders=[tmp_path], limit=1)
    (request,) = server.requests
    assert request.text.startswith("The first image is a nut; the second")
    assert [image.size for image in request.images] == [(512, 512)] * 2


def test_the_examples_from_python(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    function, _, *others = blocks("docs/python.md", "python")
    exec(function + "".join(others), {})
