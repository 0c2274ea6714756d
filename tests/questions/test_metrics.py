import csv
import math
from statistics import mean

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from made_runs import answered

from mmad_tasks.questions import metrics
from mmad_tasks.questions.kind import Questions
from mmad_tasks.questions.question import SUBTASK_OF_TYPE, SUBTASKS, Question, all_rotations


def question(folder, normal, question_type, n=0):
    return Question(
        image=f"{folder}/part/test/{'good' if normal else 'bad'}/{n}.png",
        number=0,
        question_type=question_type,
        text="?",
        options={"A": "Dent.", "B": "Rust."},
        stored_letters={"A": "A", "B": "B"},
        answer="A",
    )


def records_of(rows):
    return [answered(question(*row[:3], n), row[3]) for n, row in enumerate(rows)]


def plain_subtask_score(rows, subtask):
    def accuracy(part):
        return 100 * mean(reply == "A" for *_, reply in part)

    per_source = []
    for folders in (("DS-MVTec", "MVTec-AD"), ("VisA",), ("GoodsAD",)):
        part = [row for row in rows if row[0] in folders and SUBTASK_OF_TYPE[row[2]] == subtask]
        if part and subtask == "anomaly_discrimination":
            halves = ([row for row in part if row[1] == normal] for normal in (True, False))
            per_source.append(mean(accuracy(half) for half in halves if half))
        elif part:
            per_source.append(accuracy(part))
    return mean(per_source) if per_source else math.nan


ROWS = st.lists(
    st.tuples(
        st.sampled_from(["DS-MVTec", "MVTec-AD", "VisA", "GoodsAD"]),
        st.booleans(),
        st.sampled_from([*SUBTASK_OF_TYPE, "Anomaly Detection", "Anomaly Detection"]),
        st.sampled_from(["A", "A", "B", "", None]),
    ),
    min_size=1,
    max_size=80,
)


@given(ROWS)
def test_scores_equal_a_plain_computation(rows):
    def headline(rows):
        values = (plain_subtask_score(rows, subtask) for subtask in SUBTASKS)
        return mean(value for value in values if not math.isnan(value))

    expected = {subtask: plain_subtask_score(rows, subtask) for subtask in SUBTASKS} | {
        "accuracy": headline(rows),
        "pooled_accuracy": headline([("VisA", *row[1:]) for row in rows]),
        "no_answer": 100 * mean(not row[3] for row in rows),
        "coverage": 100 * len(rows) / 39_670,
    }
    scores = Questions().result(records_of(rows)).metrics
    assert {name: scores[name] for name in expected} == pytest.approx(expected, nan_ok=True)


def test_detection_metrics_are_averaged_over_sources():
    def detections(folder, normal, replies):
        return [(folder, normal, "Anomaly Detection", reply) for reply in replies]

    # VisA: 3 hits, 1 miss, 2 false alarms of 5. GoodsAD: no alarm at all, so no precision.
    rows = detections("VisA", False, "AAAB") + detections("VisA", True, [*"AAAB", ""])
    rows += detections("GoodsAD", False, "BB") + detections("GoodsAD", True, "A")
    scores = Questions().result(records_of(rows)).metrics
    expected = {"recall": 37.5, "precision": 60, "f1": 100 / 3, "overkill": 20, "miss": 62.5}
    assert {name: scores[name] for name in expected} == pytest.approx(expected)


def test_a_circular_question_counts_only_if_every_rotation_is_right():
    first, second, third = (all_rotations(question("VisA", 0, TYPE, n)) for n in range(3))
    records = [answered(shown, shown.answer) for shown in first]
    records += [answered(shown, "A") for shown in second]
    records += [answered(third[0], "A")]  # --limit ended here.
    scores = Questions().result(records).metrics
    assert (scores["accuracy"], scores["rotation_mean"]) == (50, 75)
    assert scores["coverage"] == 100 * 2 / 39_670


TYPE = "Defect Analysis"
# The paper's normal and abnormal images. Some tables lack a few, which the official script dropped.
IMAGES = ((465, 1226), (573, 992), (943, 1198), (1269, 1631))


def test_the_authors_tables_add_up_our_way(real_data):
    tables = sorted((real_data / "official_results").glob("*.csv"))
    assert len(tables) == 4
    for path in tables:
        *sources, average = csv.DictReader(path.read_text().splitlines())
        counts = np.ones((4, 8, 2))
        for n, row in enumerate(sources):
            abnormal = float(row["Recall"])
            false_alarms = abnormal * IMAGES[n][1] * (100 / float(row["Precision"]) - 1)
            normal = 100 - false_alarms / IMAGES[n][0]
            others = [float(row[column]) for column in list(SUBTASKS.values())[1:]]
            counts[n, :, 0] = np.array([normal, abnormal, *others]) / 100
        expected = [float(average[column]) for column in SUBTASKS.values()]
        assert metrics.subtask_scores(counts) == pytest.approx(expected, abs=0.05)
        assert metrics.headline(counts) == pytest.approx(float(average["Average"]), abs=0.01)
