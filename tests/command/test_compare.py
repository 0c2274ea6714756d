from dataclasses import replace

import pytest
from command_line import mmad, mmad_json
from made_runs import (
    answered,
    box_run,
    official_answers,
    question_run,
    write_answers,
    write_records,
    wrong_letter,
)

from mmad_tasks.core.identity import Model
from mmad_tasks.core.protocol import Protocol


@pytest.fixture
def files(tmp_path):
    return lambda a, b: (write_records(a, tmp_path / "a"), write_records(b, tmp_path / "b"))


def knows_some(question):
    """The same questions are right in any order of options."""
    known = (int(question.image[-9:-4]) + question.number) % 3
    return question.answer if known else wrong_letter(question)


def assert_equal(result):
    for part in result, *result["by_subtask"].values(), *result["by_source"].values():
        assert (part["difference"], part["ci95"], part["p_value"]) == (0, [0, 0], 1)


@pytest.mark.parametrize("run", [question_run(), box_run()], ids=["questions", "boxes"])
def test_a_run_does_not_differ_from_itself(files, run):
    assert_equal(mmad_json("compare", *files(run, run)))
    assert "the same signature" in mmad("compare", *files(run, run)).out


def test_a_gain_is_found_in_its_subtask_and_source(files):
    def weak(question):
        missed = question.image.startswith("VisA") and question.subtask == "defect_analysis"
        return wrong_letter(question) if missed else question.answer

    a, b = files(question_run(120, reply=weak), question_run(120, skill=1))
    result = mmad_json("compare", a, b)
    assert result["difference"] == pytest.approx(100 / 28)
    assert result["p_value"] < 0.001
    gains = {name: part["difference"] for name, part in result["by_subtask"].items()}
    assert {name: gain for name, gain in gains.items() if gain} == {"defect_analysis": 25}
    gains = {name: part["difference"] for name, part in result["by_source"].items()}
    assert gains == {"MVTec": 0, "MVTec-LOCO": 0, "VisA": pytest.approx(100 / 7), "GoodsAD": 0}
    assert "accuracy 100.00 96.43 -3.57" in " ".join(mmad("compare", b, a).out.split())


@pytest.mark.parametrize(("make", "headline"), [(question_run, "accuracy"), (box_run, "mask_iou")])
def test_the_difference_is_that_of_the_scores_and_swaps_with_the_runs(files, make, headline):
    a, b = files(make(60, luck=1), make(60, luck=2))
    forth, back = mmad_json("compare", a, b), mmad_json("compare", b, a)
    expected = mmad_json("score", b)[headline] - mmad_json("score", a)[headline]
    assert forth["difference"] == pytest.approx(expected)
    assert forth["ci95"][0] < expected < forth["ci95"][1]
    assert forth["ci95"] == pytest.approx([-end for end in back["ci95"][::-1]])
    assert forth["p_value"] == back["p_value"]


def test_pairs_across_seeds_protocols_and_models_and_says_what_differs(files):
    changes = {"seed": 7, "task": "mmad_circular", "protocol": Protocol(circular=True)}
    a = question_run(reply=knows_some, model=Model(name="one"), generation={"temperature": 0})
    b = question_run(reply=knows_some, model=Model(name="two"), generation={}, **changes)
    result = mmad_json("compare", *files(a, b))
    assert_equal(result)
    assert result["paired"] == 120
    assert result["differs"] == {
        "task": ["mmad", "mmad_circular"],
        "circular": ["False", "True"],
        "seed": ["0", "7"],
        "model": ["one", "two"],
        "gen_kwargs.temperature": ["0", "-"],
    }
    assert "seed 0 7" in " ".join(mmad("compare", *files(a, b)).out.split())


def test_pairs_with_an_official_file_that_lacks_some_questions(tmp_path):
    entries = official_answers(question_run(36, seed="stored", reply=knows_some))
    kept = [entry for entry in entries if entry["question_type"] != "Defect Classification"]
    ours = write_records(question_run(24, reply=knows_some), tmp_path)
    result = mmad_json("compare", ours, write_answers(kept, tmp_path))
    assert_equal(result)
    assert [result[n] for n in ("paired", "images", "only_a", "only_b")] == [104, 24, 16, 52]
    assert "defect_classification" not in result["by_subtask"]


def test_a_question_asked_twice_is_paired_in_order(files):
    run = question_run(1)
    first = run.records[0]
    records = [answered(replace(first, number=n), reply) for n, reply in enumerate("AB")]
    result = mmad_json(
        "compare", *files(replace(run, records=records), replace(run, records=records[::-1]))
    )
    assert_equal(result)
    assert (result["paired"], result["a"]) == (2, 50)


def test_runs_that_cannot_be_paired_are_refused(files):
    run, probe = question_run(2), box_run(2, protocol=Protocol(asks="boxes", dataset="probe"))
    halves = replace(run, records=run.records[:5]), replace(run, records=run.records[5:])
    for pair, cause in (
        (halves, "in common"),
        ((run, box_run(2)), "of a kind"),
        ([probe] * 2, "probe"),
    ):
        outcome = mmad("compare", *files(*pair))
        assert (outcome.status, outcome.out) == (1, "")
        assert cause in outcome.err
