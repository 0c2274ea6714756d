import csv
import hashlib
import json
import os
import random
import subprocess
from collections import defaultdict
from dataclasses import replace
from statistics import fmean

import numpy as np
import pytest
import yaml
from huggingface_hub.repocard_data import model_index_to_eval_results
from made_runs import (
    box_run,
    official_answers,
    question_run,
    questions,
    write_answers,
    write_manifest,
)
from markdown_it import MarkdownIt

from mmad_tasks.boxes.families import family_of
from mmad_tasks.command.submit import write_bundle
from mmad_tasks.core.identity import Model
from mmad_tasks.core.protocol import Protocol
from mmad_tasks.dataset import pins
from mmad_tasks.runs.run import Run
from mmad_tasks.runs.run_reading import run_at

COLUMNS = (
    ",Anomaly Detection,Defect Classification,Defect Localization,Defect Description,"
    "Defect Analysis,Object Classification,Object Analysis,Average,"
    "Recall,Precision,F1,Overkill,Miss"
)
TASKS = COLUMNS.split(",")[1:8]
ANSWERS, ACCURACY = "answers_1_shot_Model-7B.json", "answers_1_shot_Model-7B_accuracy.csv"
ODD_NAME = "../a|b\n<img src=x> [c](d) *e* _f_ `g` &amp; \\| \x1b[2J=1"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "bundle"


@pytest.fixture
def submit(out):
    def files_of(run, trained_on="none", name=None, scale=None, source=out.parent / "run"):
        write_bundle(run, out, trained_on, name, scale, source)
        return {path.name: path.read_text(encoding="utf-8") for path in out.iterdir()}

    return files_of


def site_cells(files):
    """As the site splits a row: at every bar, escaped or not."""
    (row,) = files["row.md"].splitlines()
    return [cell.strip() for cell in row.split("|")[1:-1]]


def uneven_run(protocol=None):
    rng = random.Random(1)

    def reply(question):
        return rng.choice([question.answer] * 12 + ["A", "B", "", None, "I cannot help with that."])

    return question_run(100, seed=3, reply=reply, protocol=protocol)


def official_table(entries):
    """The rules of the authors' summary.py, written without any of our scoring code."""
    marks = defaultdict(lambda: defaultdict(list))
    for entry in entries:
        if entry["gpt_answer"] not in list("ABCDE"):
            continue
        task = entry["question_type"]
        if task in ("Object Structure", "Object Details"):
            task = "Object Analysis"
        elif task == "Anomaly Detection":
            task = "normal" if "good" in entry["image"] else "abnormal"
        right = entry["gpt_answer"] == entry["correct_answer"]
        marks[entry["image"].split("/")[0]][task].append(right)
    table = {}
    for source, cells in marks.items():
        normal, recall = fmean(cells["normal"]), fmean(cells["abnormal"])
        tasks = [(normal + recall) / 2, *(fmean(cells[task] or [0]) for task in TASKS[1:])]
        hits = sum(cells["abnormal"])
        precision = hits / (hits + cells["normal"].count(False))
        f1 = 2 * precision * recall / (precision + recall)
        table[source] = [*tasks, fmean(tasks), recall, precision, f1, 1 - normal, 1 - recall]
    table["Average"] = list(map(fmean, zip(*table.values(), strict=True)))
    return {source: [100 * x for x in row] for source, row in table.items()}


@pytest.mark.parametrize("circular", [False, True])
def test_exports_score_the_same_by_the_official_rules_and_by_ours(submit, out, circular):
    run = uneven_run(Protocol(circular=circular))
    files, accuracy = submit(run), run.metrics["accuracy"]
    expected = official_table(json.loads(files[ANSWERS]))

    header, *rows = csv.reader(files[ACCURACY].splitlines())
    assert ",".join(header) == COLUMNS
    assert [row[0] for row in rows] == ["DS-MVTec", "MVTec-LOCO", "VisA", "GoodsAD", "Average"]
    for source, *values in rows:
        assert list(map(float, values)) == pytest.approx(expected[source])
    assert site_cells(files)[2:10] == [f"{x:.2f}" for x in expected["Average"][:8]]
    assert expected["Average"][7] == pytest.approx(accuracy)
    assert run_at(out / ANSWERS).metrics["accuracy"] == pytest.approx(accuracy)


def test_answers_are_in_the_stored_order_and_unanswered_ones_are_marked(submit):
    run = uneven_run()
    files = submit(run)
    entries = json.loads(files[ANSWERS])
    for entry, stored, record in zip(entries, questions(100), run.records, strict=True):
        assert list(entry["question"]["options"].items()) == list(stored.options.items())
        assert f"\nB. {stored.options['B']}\n" in entry["question"]["text"]
        assert entry["correct_answer"] == stored.answer
        chosen = stored.options[entry["gpt_answer"]]
        assert "no_answer" in entry or chosen == record.options[record.reply]
    marked = sum("no_answer" in entry for entry in entries)
    assert marked == sum(record.reply not in list("ABCD") for record in run.records) > 50
    assert f"Replies with no answer: {marked} (" in files["request.md"]


def test_a_main_track_bundle(submit, small_benchmark, capsys):
    model = Model(name="made/Model-7B", backend="mmad_hf", revision="abc123")
    run = question_run(skill=1, model=model)
    files = submit(run, "other-industrial", scale="7B")
    assert site_cells(files)[:-1] == ["Model-7B", "7B", *["100.00"] * 8]
    assert "Main track" in capsys.readouterr().out
    for fact in (
        files["row.md"],
        "c219c6b0c8794c017519d398374b72522fe18649d0fbac1bc0c563501de08143",
        *("Images: 24", "Questions: 120", "revision: abc123", "2027-01-02", run.info.signature),
        '"\\nYou are an industrial inspector who checks products by images.',
        '"Following is the question list: Question: Any defect? \\nA. ',
        "guided the choice of model, team or hyperparameters: **FILL IN**",
    ):
        assert fact in files["request.md"]

    name, results = model_index_to_eval_results(
        yaml.safe_load(files["model-index.yaml"])["model-index"]
    )
    first = results[0]
    assert (name, first.metric_type, first.metric_value) == ("Model-7B", "accuracy", 100)
    assert (first.dataset_type, first.dataset_name) == ("jiang-cc/MMAD", "MMAD")
    assert first.dataset_revision == pins.PINS["mmad.json"].revision


def test_a_missed_rule_gives_a_row_for_the_additional_table(submit, small_benchmark, capsys):
    files = submit(question_run(), "mmad-sources")
    cells = site_cells(files)
    assert cells[10:15] == ["adapted", "1", "Full MMAD · seven tasks", "full", "Industrial-trained"]
    for text in (cells[15], files["request.md"], capsys.readouterr().out):
        assert "trained or calibrated on MMAD or its sources" in text


@pytest.mark.parametrize(("types", "label"), [(TASKS[:1], "binary"), (TASKS[:5], "5 tasks")])
def test_absent_tasks_are_not_filled_in(submit, types, label):
    run = question_run(skill=1)
    files = submit(Run(run.info, [r for r in run.records if r.question_type in types]))
    present, absent = len(types), 7 - len(types)
    assert site_cells(files)[2:10] == ["100.00"] * present + ["—"] * absent + [f"100.00 ({label})"]
    assert files[ACCURACY].splitlines()[-1].split(",")[1:8] == ["100.0"] * present + [""] * absent
    assert "object_analysis" not in str(
        yaml.safe_load(files["model-index.yaml"])["model-index"][0]["results"][0]["metrics"]
    )


def test_other_data_is_not_passed_off_as_the_pinned_revision(submit, small_benchmark):
    files = submit(question_run(data_sha256="0" * 64))
    assert site_cells(files)[10:13] == ["reported", "1", "24 images / 120 questions · seven tasks"]
    assert pins.PINS["mmad.json"].revision not in "".join(files.values())


def test_the_hubs_earlier_release_is_on_the_main_track(submit, small_benchmark):
    earlier = "639343b491bc67b2abb3c5d719f221ce27f83b2ed97948f4e88055aaa31f1c1e"
    files = submit(question_run(data_sha256=earlier))
    assert len(site_cells(files)) == 11
    assert earlier in files["request.md"] and pins.IMAGES_REVISION in files["request.md"]


def test_an_official_file_gets_blanks_for_what_it_cannot_show(submit, tmp_path, small_benchmark):
    path = write_answers(official_answers(question_run()), tmp_path)
    files = submit(run_at(path), source=path)
    assert site_cells(files)[10:12] == ["reported", "undisclosed"]
    assert "Exact prompt: **FILL IN**" in files["request.md"]
    assert "industrial inspector" not in files["request.md"]
    assert "lmms_eval" not in files["reproduce.sh"]


def test_box_exports_score_the_same_when_painted_and_when_read_back(submit, out, monkeypatch):
    run = box_run(8, slip=150)
    run = Run(run.info, [*box_run(1, reply=lambda query: "None.").records, *run.records[1:]])
    files = submit(run)
    ious = []
    for line, record in zip(files["predictions.jsonl"].splitlines(), run.records, strict=True):
        masks = np.zeros((2, 1008, 1008), bool)
        predicted = json.loads(line)["pred_boxes"]
        for mask, boxes in zip(masks, (predicted, record.true_boxes), strict=True):
            for x1, y1, x2, y2 in np.rint(boxes).clip(0, 1008).astype(int):
                mask[min(y1, y2) : max(y1, y2), min(x1, x2) : max(x1, x2)] = True
        ious.append(masks.all(0).sum() / masks.any(0).sum())

    summary = json.loads(files["summary.json"])
    assert summary["miou"] == pytest.approx(fmean(ious)) and summary["miou"] > 0
    assert summary["accuracy_at_iou"]["0.1"] == fmean(iou >= 0.1 for iou in ious)
    assert summary["per_dataset"]["VisA"]["miou"] == pytest.approx(fmean(ious[2::4]))
    assert summary["per_category"]["DS-MVTec/part0"]["samples"] == 2
    assert summary["status_counts"] == {"no_box": 1, "ok": 7}
    digest = hashlib.sha256((out / "predictions.jsonl").read_bytes()).hexdigest()
    assert summary["predictions_sha256"] == digest
    assert "row.md" not in files and "multiple choice" not in files["model-index.yaml"]

    monkeypatch.setenv("MMAD_DATA", str(write_manifest(run, out.parent / "root").parent))
    again = run_at(out / "predictions.jsonl")
    assert again.metrics["mask_iou"] == pytest.approx(summary["miou"])


def test_the_box_prompt_has_the_sentence_that_the_model_was_given(submit):
    files = submit(box_run(4, box_hint=family_of("claude-opus-4").hint))
    assert "in pixels of the 504x504 image." in files["request.md"]


def test_a_name_stays_text_everywhere(submit, out, capsys):
    model = Model(name=ODD_NAME, backend="openai", arguments={"system_prompt": "```\n# <b>"})
    files = submit(question_run(model=model, task=ODD_NAME), name=ODD_NAME, scale="7|B")
    shown = ODD_NAME.replace("\n", " ").replace("\x1b", "\\x1b")
    cells = site_cells(files)
    assert len(cells) == 16
    markdown = MarkdownIt("commonmark").enable(["table", "strikethrough"])
    parts = markdown.parseInline(cells[0])[0].children
    assert [(part.type, part.content) for part in parts] == [("text", shown)]
    page = markdown.render(files["request.md"])
    assert page.count("<h1>") == 1
    assert not any(tag in page for tag in ("<img", "<b>", "<a ", "<em>", "\x1b"))
    assert yaml.safe_load(files["model-index.yaml"])["model-index"][0]["name"] == shown
    assert "\x1b" not in capsys.readouterr().out
    assert list(out.parent.iterdir()) == [out] and len(files) == 6


def test_a_source_cannot_become_a_formula(submit):
    run = question_run(1)
    files = submit(Run(run.info, [replace(r, image="=1+1/a/b.png") for r in run.records]))
    assert files[ACCURACY].splitlines()[1].startswith("'=1+1,")


def test_what_is_posted_has_no_private_path_or_address(submit):
    name, url = "/home/alice/ckpt-500", "http://gpu7.lab.example:8000/v1"
    arguments = {
        "model": name,
        "base_url": url,
        "peft": "C:\\alice\\lora",
        "processor": "../alice/p",
    }
    model = Model(name=name, backend="openai", arguments=arguments, server=url, base="~/alice/base")
    files = submit(question_run(model=model, settings={"MMAD_DATA": "/mnt/alice/MMAD"}))
    assert [x for x in files if "alice" in files[x] or "gpu7" in files[x]] == ["reproduce.sh"]
    assert "model=ckpt-500," in files["request.md"]


def test_the_script_hands_the_run_back_to_the_host_without_keys(submit, out, tmp_path):
    name, key = "/my models/$(touch x) 'y'", "sk-made-up-1234567890"
    arguments = {"model": name, "api_key": key, "extra": {"a": [1, 2]}}
    run = box_run(
        4,
        reply=lambda query: f"Error: the key {key} is wrong",
        model=Model(name=name, backend="openai", arguments=arguments),
        settings={"MMAD_DATA": "/my data", "MMAD_BOX_SIZE": "official"},
        box_format="1000",
        encoding="JPEG",
        encoding_quality="85",
        generation={"max_new_tokens": 64, "temperature": None, "until": []},
        limit=4,
        offset=2,
        interleaved=False,
    )
    assert key not in "".join(submit(run).values())

    host = tmp_path / "lmms_eval"
    host.write_text(
        '#!/bin/sh\nprintf "%s\\n" "$MMAD_DATA" "$MMAD_BOX_SIZE" "$MMAD_BOX_FORMAT" '
        '"$LMMS_IMAGE_ENCODE_FORMAT$LMMS_IMAGE_JPEG_QUALITY" "$@"\n'
    )
    host.chmod(0o755)
    environment = {"PATH": f"{tmp_path}:{os.defpath}"}
    printed = subprocess.check_output(["sh", "reproduce.sh"], cwd=out, env=environment, text=True)
    assert printed.splitlines() == [
        *("/my data", "official", "1000", "JPEG85", "--model", "openai"),
        *("--model_args", f'model={name},extra={{"a": [1, 2]}}', "--tasks", "mmad_bbox"),
        *("--gen_kwargs", "max_new_tokens=64", "--limit", "4", "--offset", "2"),
        *("--output_path", "results", "--force_simple"),
    ]
