import csv
import io
import json
import re
import shutil
import subprocess
from dataclasses import replace

import lxml.html
import pytest
from command_line import mmad, mmad_json
from made_runs import box_run, question_run, write_records, wrong_letter
from markdown_it import MarkdownIt

from mmad_tasks.command import many_runs
from mmad_tasks.core.identity import Model
from mmad_tasks.core.protocol import Protocol

NAMES = [
    "=1+1;=cmd|' /C calc'!A0",
    " @SUM(1)",
    "[a](http://x.test) **b** `c` <i>d</i> | $e$ www.x.test",
    '*50% & #1_{x}^~ \\input{none} "q" -- !`',
    "Größe é ñ ç ø 模型 Ω ж 🙂 ą",
]


@pytest.fixture
def table(tmp_path):
    def printed(runs, *options):
        shutil.rmtree(tmp_path / "runs", ignore_errors=True)
        for n, run in enumerate(runs):
            write_records(run, tmp_path / "runs" / f"{n:02}")
        outcome = mmad("table", tmp_path / "runs", *options)
        assert outcome.status == 0, outcome.err
        return outcome.out

    return printed


def named(name, make=question_run, **changes):
    return make(model=Model(name=name), **changes)


def csv_rows(text):
    return list(csv.DictReader(io.StringIO(text)))


def markdown_rows(text):
    page = lxml.html.fromstring(MarkdownIt().enable("table").render(text))
    return [list(row) for row in page.iter("tr")]


@pytest.mark.parametrize(("make", "headline"), [(question_run, "accuracy"), (box_run, "mask_iou")])
def test_the_figures_are_those_of_mmad_score(table, tmp_path, make, headline):
    runs = [named("a", make), named("b", make, luck=1)]
    by = {x: csv_rows(table(runs, "--by", x, "--format", "csv")) for x in ("subtask", "source")}
    categories = csv_rows(table(runs, "--by", "category", "--format", "csv"))
    for n, name in enumerate("ab"):
        scored = mmad_json("score", tmp_path / "runs" / f"{n:02}")
        ends = dict(zip(("ci95_low", "ci95_high"), scored["ci95"], strict=True))
        total = {headline: scored[headline]} | ends
        metrics = {metric: scored[metric] for metric in scored["by_source"]["VisA"]}
        for printed, expected in [
            (by["subtask"][n], metrics),
            (by["source"][n], {x: cell[headline] for x, cell in scored["by_source"].items()}),
            (
                {row["category"]: row[name] for row in categories},
                {x: cell[headline] for x, cell in scored["by_category"].items()},
            ),
        ]:
            figures = {x: float(value) for x, value in printed.items() if x not in ("run", "notes")}
            assert figures == pytest.approx(expected | total, abs=10 ** -runs[0].kind.decimals)


def test_the_best_of_each_column_is_marked_except_in_csv(table):
    def weak_at(subtask):
        return lambda q: wrong_letter(q) if q.subtask == subtask else q.answer

    runs = [named("a", reply=weak_at("defect_analysis")), named("b", skill=0)]
    runs.append(named("c", reply=weak_at("object_analysis")))
    rows = markdown_rows(table(runs, "--format", "markdown"))[1:]
    bold = ["".join("x" if len(cell) else "." for cell in row[1:-1]) for row in rows]
    assert bold == ["xxxx.xxx", "........", "xxxxxx.x"]
    assert len(re.findall(r"\*\d", table(runs))) == 14
    assert table(runs, "--format", "latex").count(r"\textbf") == 14
    assert "*" not in table(runs, "--format", "csv")


def test_runs_on_different_questions_are_marked_and_do_not_compete(table):
    whole = named("a", images=25)
    other = replace(named("c", images=25, skill=1), records=whole.records[5:])
    runs = [named("a"), named("b", seed=1, skill=0), other]  # Each has 120 questions.
    for form in "text", "markdown", "latex":
        assert "set 2 of 2" in table(runs, "--format", form)
    notes = [row["notes"] for row in csv_rows(table(runs, "--format", "csv"))]
    assert notes[0] == notes[1] != notes[2]
    assert ["*" in line for line in table(runs).splitlines()[3:6]] == [True, False, False]
    assert "different" not in table(runs[:2])


def test_boxes_get_their_own_table_and_the_probe_none(table):
    probe = box_run(2, task="probe", protocol=Protocol(asks="boxes", dataset="probe"))
    questions, boxes = table([named("a"), named("b", box_run), probe], "--format", "csv").split(
        "\n\n"
    )
    assert [row["run"] for row in csv_rows(questions) + csv_rows(boxes)] == ["a", "b"]
    assert "mask_iou" in boxes and "mask_iou" not in questions


def test_only_comparable_published_rows_are_added(table, small_benchmark):
    def rows(*runs):
        listed = csv_rows(table(runs, "--published", "--format", "csv"))
        return [(row["run"], row.get("accuracy") or row["mask_iou"]) for row in listed]

    zero = named("z", task="zero", protocol=Protocol(shots=0))
    assert ("Qwen2.5-VL 7B", "72.19") in rows(named("a"))
    assert ("Qwen2.5-VL 7B", "68.82") not in rows(named("a"))
    both = rows(named("a"), zero)
    assert ("Qwen2.5-VL 7B", "68.82") in both and both.count(("Human (expert)", "86.65")) == 1
    assert ("Qwen2.5-VL 7B", "0.1047") in rows(box_run())
    assert len(rows(named("a", images=12))) == 1
    assert "60 of the 120" in table([named("a", images=12)], "--published")
    assert "*86.65" not in table([named("a")], "--published")


def test_failed_requests_and_demos_are_noted(table):
    assert "120 requests failed" in table([question_run(reply=lambda q: None)])
    assert "not an MMAD score" in table([question_run(protocol=Protocol(dataset="demo"))])


def test_a_name_stays_text(table):
    runs = [named(name, images=1) for name in [*NAMES, "two\nlines\x1b[2J"]]
    shown = [*NAMES, r"two\nlines\x1b[2J"]
    assert all(name.strip() in table(runs) for name in shown)
    cells = [row[0] for row in markdown_rows(table(runs, "--format", "markdown"))[1:]]
    assert [cell.text for cell in cells] == [f"{name.strip()} (a)" for name in shown]
    guarded = ["'" + name for name in shown[:2]] + shown[2:]
    assert [row["run"] for row in csv_rows(table(runs, "--format", "csv"))] == guarded
    assert list(csv_rows(table(runs, "--format", "csv", "--by", "category"))[0])[1:] == guarded


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not on PATH")
def test_latex_compiles_with_booktabs_alone(table, tmp_path, small_benchmark):
    runs = [*(named(name) for name in NAMES), named(NAMES[3], box_run, images=3)]
    options = [["--published"], ["--by", "source"], ["--by", "category"]]
    body = "\n".join(table(runs, "--format", "latex", *chosen) for chosen in options)
    start = r"\documentclass{article}\usepackage{booktabs}\begin{document}"
    (tmp_path / "t.tex").write_text(f"{start}\n{body}\\end{{document}}\n", encoding="ascii")
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "t.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout
    assert r"Gr\"{o}\ss{}e" in body


def test_several_processes_give_the_same_table_and_the_same_error(table, tmp_path, monkeypatch):
    runs = [named("a"), named("b", luck=1), box_run()]
    alone = table(runs)
    monkeypatch.setattr(many_runs, "_PARALLEL_FROM", 0)
    assert table(runs) == alone
    (tmp_path / "bad.jsonl").write_text("{")
    outcome = mmad("table", tmp_path / "runs", tmp_path / "bad.jsonl")
    assert outcome.status == 1 and "bad.jsonl, line 1" in outcome.err


@pytest.mark.parametrize("parallel_from", [0, 10**9])
def test_a_list_narrows_every_run(table, tmp_path, monkeypatch, parallel_from):
    monkeypatch.setattr(many_runs, "_PARALLEL_FROM", parallel_from)
    (tmp_path / "list").write_text("VisA/*\nnothing/*")
    runs = [named("a", images=1), named("b"), named("c")]  # The first has no image of VisA.
    printed = table(runs, "--exclude", tmp_path / "list", "--by", "source")
    assert "GoodsAD" in printed and "VisA" not in printed
    outcome = mmad("table", tmp_path / "runs", "--only", tmp_path / "list")
    assert "1 line matches no image that was run (line 2" in outcome.err
    assert "Left out mmad of a" in outcome.err and outcome.status == 0


def test_several_processes_give_the_same_page(tmp_path, monkeypatch):
    for n, run in enumerate([named("a"), named("b", luck=1), box_run()]):
        write_records(run, tmp_path / str(n))
    mmad("report", tmp_path, "-o", tmp_path / "alone.html")
    monkeypatch.setattr(many_runs, "_PARALLEL_FROM", 0)
    mmad("report", tmp_path, "-o", tmp_path / "several.html")
    assert (tmp_path / "alone.html").read_text() == (tmp_path / "several.html").read_text()


def test_a_sweep_is_in_the_order_of_its_numbers(tmp_path):
    names = ["step-50", "step-200", "step-1000"]
    for name in names:
        write_records(named(name), tmp_path / name)
    assert re.findall(r"step-\d+", mmad("table", tmp_path).out) == names


def test_a_folder_of_official_answers_files(tmp_path):
    entry = {"image": "VisA/a/good/0.JPG", "question_type": "Object Details", "correct_answer": "A"}
    for name in "AB":
        path = tmp_path / f"answers_1_shot_{name}.json"
        path.write_text(json.dumps([entry | {"gpt_answer": name}]))
    rows = csv_rows(mmad("table", tmp_path, "--format", "csv").out)
    assert [(row["run"], row["accuracy"]) for row in rows] == [("A", "100.00"), ("B", "0.00")]
    assert "mmad table" in mmad("score", tmp_path).err
    write_records(named("ours"), tmp_path)
    outcome = mmad("score", tmp_path)
    assert "ours" in outcome.out and "Left out the answers files" in outcome.err


def test_mmad_score_points_here(table, tmp_path):
    table([named("a"), named("b")])
    assert "mmad table" in mmad("score", tmp_path / "runs").err
