from dataclasses import replace

import pytest
from made_runs import FULL_BOXES, FULL_QUESTIONS, box_run, image_key, question_run

from mmad_tasks.core.identity import Model
from mmad_tasks.core.protocol import Protocol
from mmad_tasks.evaluation.task_files import protocol_of
from mmad_tasks.runs.leaderboard import standing
from mmad_tasks.runs.run import Run

MAIN_TRACK = ("main", "1", "full")


@pytest.fixture(scope="module")
def full():
    return question_run(FULL_QUESTIONS, reply=lambda question: "A")


def judge(run, trained_on="none", pinned_data=True, keep=None, **changes):
    records = list(filter(keep, run.records))
    return standing(Run(replace(run.info, **changes), records), trained_on, pinned_data=pinned_data)


def cells(judged):
    return judged.protocol, judged.shots, judged.coverage


@pytest.mark.parametrize(
    ("task", "expected", "reason"),
    [
        ("mmad", MAIN_TRACK, None),
        ("mmad_cot", MAIN_TRACK, None),
        ("mmad_0shot", ("zero", "0", "full"), "no reference"),
        ("mmad_2shot", ("knowledge", "multiple", "full"), "2 references"),
        ("mmad_1shot_plus", ("knowledge", "retrieved", "full"), "similarity"),
        ("mmad_knowledge", ("knowledge", "1", "full"), "domain knowledge"),
        ("mmad_expert", ("knowledge", "1", "full"), "detector"),
        ("mmad_blind", ("reported", "0", "full"), "no images"),
        ("mmad_circular", ("reported", "1", "full"), "rotation"),
        ("mmad_lite", ("partial", "1", "subset"), "of the 39,670 questions"),
    ],
)
def test_the_protocol_decides_whatever_the_task_is_called(full, task, expected, reason):
    judged = judge(full, protocol=protocol_of(task), task="mmad" if reason else "my_task")
    assert cells(judged) == expected
    assert reason in judged.reasons[0] if reason else judged.reasons == []


def test_a_limit_that_cuts_nothing_and_other_training_data_stay_on_the_main_track(full):
    settings = {"MMAD_SEED": "stored", "MMAD_MAX_PIXELS": "4096"}
    judged = judge(full, "other-industrial", settings=settings, limit=50_000)
    assert (*cells(judged), judged.images, judged.units) == (*MAIN_TRACK, 7934, 39_670)


def test_one_question_short_is_a_subset(full):
    judged = judge(full, keep=lambda record: record is not full.records[-1])
    assert cells(judged) == ("partial", "1", "subset")
    assert judged.reasons == ["It covers 39,669 of the 39,670 questions."]


@pytest.mark.parametrize(
    ("keep", "absent"),
    [
        (lambda record: not record.image.startswith("VisA"), "VisA"),
        (lambda record: record.question_type != "Defect Analysis", "defect_analysis"),
    ],
)
def test_fewer_sources_or_subtasks_are_partial(keep, absent):
    judged = judge(question_run(), keep=keep)
    assert cells(judged) == ("partial", "1", "partial")
    assert judged.reasons[0] == f"It leaves out {absent}."


def test_rotations_do_not_add_to_coverage():
    assert judge(question_run(24, protocol=Protocol(circular=True))).units == 120


def test_what_the_run_cannot_prove_is_reported(full):
    prompted = Model(name="m", backend="openai", arguments={"system_prompt": "Pills are round."})
    assert cells(judge(full, model=prompted)) == ("reported", "1", "full")
    assert cells(judge(full, pinned_data=False)) == ("reported", "1", "full")
    official = judge(full, pinned_data=False, origin="official", data_sha256=None)
    assert cells(official) == ("reported", "undisclosed", "full")
    assert len(official.reasons) == 1


def test_every_missed_rule_is_named_and_the_weightiest_decides(full):
    protocol = Protocol(shots=0, knowledge=True)
    assert cells(judge(full, protocol=protocol)) == ("knowledge", "0", "full")
    adapted = judge(full, "mmad-sources", protocol=protocol)
    assert (adapted.protocol, len(adapted.reasons)) == ("adapted", 3)


def test_boxes_are_judged_by_their_own_count():
    run = box_run(4)
    assert judge(run).reasons == ["It covers 4 of the 5,076 images."]
    whole = [replace(run.records[0], image=image_key(n)) for n in range(FULL_BOXES)]
    judged = judge(Run(run.info, whole))
    assert (*cells(judged), judged.reasons) == ("main", "retrieved", "full", [])
