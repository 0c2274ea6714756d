import csv
from dataclasses import replace

import pytest
from command_line import mmad, mmad_json
from made_runs import (
    box_run,
    official_answers,
    official_predictions,
    question_run,
    write_answers,
    write_lines,
    write_manifest,
    write_records,
    wrong_letter,
)

from mmad_tasks.core.identity import Model
from mmad_tasks.core.protocol import Protocol
from mmad_tasks.questions.question import SUBTASKS

# The questions scored in the paper: normal and abnormal discrimination, then the other subtasks.
PUBLISHED_COUNTS = {
    "DS-MVTec": (465, 1226, 1205, 1193, 1213, 1205, 465, 1364),
    "MVTec-LOCO": (573, 992, 982, 982, 974, 954, 544, 1623),
    "VisA": (943, 1198, 1190, 1197, 1190, 1163, 935, 2806),
    "GoodsAD": (1269, 1631, 1311, 1506, 1333, 1460, 1211, 3367),
}


def test_a_model_that_misses_one_subtask_of_one_source(tmp_path):
    def reply(question):
        missed = question.image.startswith("VisA") and question.subtask == "defect_analysis"
        return wrong_letter(question) if missed else question.answer

    run = question_run(48, reply=reply)
    path = write_records(run, tmp_path)
    scores = mmad_json("score", path)
    assert scores["accuracy"] == pytest.approx(100 * 27 / 28)
    assert scores["defect_analysis"] == 75
    assert scores["by_source"]["VisA"]["defect_analysis"] == 0
    assert scores["signature"] == run.info.signature
    low, high = scores["ci95"]
    text = mmad("score", path).out
    assert f"accuracy 96.43 (95% interval {low:.2f} to {high:.2f})" in text
    assert "VisA 100.00 100.00 100.00 100.00 0.00 100.00 100.00 85.71" in " ".join(text.split())


def test_empty_metrics_are_null(tmp_path):
    scores = mmad_json("score", write_records(question_run(1), tmp_path))
    assert scores["defect_analysis"] is scores["recall"] is None


def test_invalid_answers_stay_in_the_denominator_and_are_counted(tmp_path):
    entries = official_answers(question_run(12, skill=1))
    for entry in entries:
        if entry["question_type"] == "Defect Analysis":
            entry["gpt_answer"] = "E"
    path = write_answers(entries, tmp_path)
    assert mmad_json("score", path)["accuracy"] == pytest.approx(100 * 6 / 7)
    outcome = mmad("score", path)
    assert "8 of 60 answers are invalid" in outcome.err
    assert "counted as wrong: 8" in outcome.out


def test_missing_box_predictions_score_zero_and_are_counted(tmp_path, monkeypatch):
    run = box_run(8, slip=0)
    monkeypatch.setenv("MMAD_DATA", str(write_manifest(run, tmp_path).parent))
    path = write_lines(tmp_path / "boxes.jsonl", official_predictions(run)[:6])
    assert mmad_json("score", path)["mask_iou"] == 0.75
    assert "2 of 8 images are missing" in mmad("score", path).err


def test_box_format_repairs_a_run_read_in_the_wrong_one(tmp_path):
    path = write_records(box_run(8, slip=0, box_format="1000"), tmp_path)
    assert mmad_json("score", path)["mask_iou"] < 0.1
    assert mmad_json("score", path, "--box-format", "pixels")["mask_iou"] == 1


def test_the_probes_interval_is_that_of_its_best_fit(tmp_path):
    run = box_run(4, slip=0, box_format="unit", protocol=Protocol(asks="boxes", dataset="probe"))
    scores = mmad_json("score", write_records(run, tmp_path))
    assert (scores["best_fit"], scores["ci95"]) == (1, [1, 1])


def test_a_name_or_reply_cannot_steer_the_terminal(tmp_path):
    run = question_run(1, reply=lambda _: "Error: \x1b[2J\ud800", model=Model(name="a\x1b]0;b\a"))
    path = write_records(run, tmp_path)
    for arguments in ["score", path], ["score", path, "--json"], ["compare", path, path]:
        assert mmad(*arguments).out.replace("\n", "").isprintable()


def whole_counts(percent, published):
    """Right and asked. Some tables lack a few questions, as the official script drops some."""
    for asked in sorted(range(1, 2 * published), key=lambda asked: abs(asked - published)):
        if abs(percent * asked / 100 - (right := round(percent * asked / 100))) < 1e-7:
            return right, asked


def answers_with_the_counts_of(table):
    types = ["Anomaly Detection", *SUBTASKS.values()]
    for source, published in PUBLISHED_COUNTS.items():
        row = table[source]
        normal = 2 * row["Anomaly Detection"] - row["Recall"]
        percents = [normal, row["Recall"], *(row[name] for name in types[2:])]
        for cell, question_type in enumerate(types):
            right, asked = whole_counts(percents[cell], published[cell])
            for n in range(asked):
                yield {
                    "image": f"{source}/part/test/{'bad' if cell else 'good'}/{n}.png",
                    "question": {"text": "Question: Which? \nA. This.\nB. That.\n"},
                    "question_type": question_type,
                    "correct_answer": "A",
                    "gpt_answer": "AB"[n >= right],
                }


@pytest.mark.parametrize(
    ("name", "headline"),
    [
        ("1_shot_Qwen2.5-VL-7B-Instruct", 72.19),
        ("1_shot_InternVL2-8B", 63.14),
        ("1_shot_gpt-4o", 74.31),
        ("0_shot_SPHINX-v2-1k", 59.96),
    ],
)
def test_published_counts_give_the_published_table(real_data, tmp_path, name, headline):
    with (real_data / "official_results" / f"answers_{name}_accuracy.csv").open() as file:
        table = {row.pop(""): row for row in csv.DictReader(file)}
    table = {source: {k: float(x) for k, x in row.items()} for source, row in table.items()}
    path = write_lines(tmp_path / f"answers_{name}.json", [list(answers_with_the_counts_of(table))])
    scores = mmad_json("score", path)
    assert round(scores["accuracy"], 2) == headline
    metrics = {column: subtask for subtask, column in SUBTASKS.items()} | {"Average": "accuracy"}
    for column, value in table["Average"].items():
        assert scores[metrics.get(column, column.lower())] == pytest.approx(value, abs=1e-6)


def test_a_category_scores_as_a_run_of_its_questions_alone(tmp_path):
    run = question_run(72)
    scores = mmad_json("score", write_records(run, tmp_path))["by_category"]
    assert len(scores) == 4 * 6
    alone = replace(run, records=[r for r in run.records if r.image.startswith("VisA/part2/")])
    assert scores["VisA/part2"] == pytest.approx(alone.scores["by_source"]["VisA"])
