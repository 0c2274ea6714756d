"""Intervals and p-values against theory, enumeration, and simulations with a known truth."""

import itertools
import math
from dataclasses import replace
from statistics import fmean, stdev

import numpy as np
import pytest
from made_runs import box_run, question_run, wrong_letter
from threadpoolctl import threadpool_limits

from mmad_tasks.core import intervals
from mmad_tasks.core.protocol import Protocol
from mmad_tasks.questions import metrics
from mmad_tasks.runs.run import Run

BOXES, QUESTIONS = box_run(1).kind, question_run(1).kind


def test_box_interval_is_the_normal_one_on_many_images():
    run = box_run(600)
    ious = [record.iou for record in run.records]
    margin = 1.96 * stdev(ious) / math.sqrt(len(ious))
    expected = (fmean(ious) - margin, fmean(ious) + margin)
    assert run.ci95 == pytest.approx(expected, abs=margin / 10)


def test_an_images_questions_count_as_one_observation():
    """All of an image's five questions go right or wrong together, with probability one half."""
    right = np.random.default_rng(0).random(1200) < 0.5
    run = question_run(
        1200, reply=lambda q: q.answer if right[int(q.image[-9:-4])] else wrong_letter(q)
    )
    low, high = run.ci95
    # An abnormal image weighs 4.5 / 7 / 800 in the headline, and a normal one 2.5 / 7 / 400.
    deviation = 50 * math.sqrt((4.5 / 7) ** 2 / 800 + (2.5 / 7) ** 2 / 400)
    assert high - low == pytest.approx(2 * 1.96 * deviation, rel=0.08)


@pytest.mark.parametrize("run", [question_run(60), box_run(60)], ids=["questions", "boxes"])
def test_interval_is_the_same_in_any_order_of_records(run):
    assert run.ci95 == replace(run, records=run.records[::-1]).ci95


def test_a_run_without_a_whole_question_has_no_interval():
    run = question_run(1, protocol=Protocol(circular=True))
    assert all(map(math.isnan, Run(run.info, run.records[:1]).ci95))


def test_p_value_agrees_with_enumerating_every_swap():
    a, b = box_run(10, luck=1).records, box_run(10, slip=36, luck=2).records
    gains = [y.iou - x.iou for x, y in zip(a, b, strict=True)]
    exact = fmean(
        abs(np.dot(signs, gains)) >= abs(sum(gains)) - 1e-12
        for signs in itertools.product((-1, 1), repeat=10)
    )
    tallies = (BOXES.tally([(r, r.iou) for r in records]).by_image for records in (a, b))
    overall = intervals.paired(*tallies, BOXES.tally_scores)[0]
    assert 0.01 < exact < 0.9
    assert overall.p_value == pytest.approx(exact, abs=0.025)


@threadpool_limits.wrap(1)  # Threads make many small products several times slower.
def simulate(trials, images, gain):
    """The shares of trials in which: A's interval holds its true score, the difference's interval
    holds the true gain, p is below 0.05, and an interval over single questions holds A's score.

    A model knows an image well or badly, so an image's answers correlate by about 0.6. The two
    models find the same images hard half of the time. A scores 50, and B `gain` more.
    """
    rng = np.random.default_rng(0)
    asked = metrics.tally(metrics.verdicts(question_run(images).records)).by_image[..., 1]

    def answers(known, extra):
        chance = np.where(known, 0.89, 0.11)[:, None, None] + extra / 100
        return np.stack([rng.binomial(asked.astype(int), chance), asked], axis=-1)

    def headline(counts):
        return metrics.headline(counts)[..., None]

    outcomes = []
    for _ in range(trials):
        known_a, fresh, shared = rng.random((3, images)) < 0.5
        a, b = answers(known_a, 0), answers(np.where(shared, known_a, fresh), gain)
        (pair,) = intervals.paired(a, b, headline)
        low, high = intervals.interval(a, QUESTIONS.tally_scores)
        outcomes.append(
            [
                low <= 50 <= high,
                pair.ci95[0] <= gain <= pair.ci95[1],
                pair.p_value < 0.05,
                abs(pair.a - 50) <= 1.96 * 50 / math.sqrt(asked.sum()),
            ]
        )
    return np.mean(outcomes, axis=0).tolist()


@pytest.fixture
def few_resamples(monkeypatch):
    monkeypatch.setattr(intervals, "RESAMPLES", 400)


def test_equal_models_are_covered_95_and_differ_5_times_in_100(few_resamples):
    single, paired, significant, by_question = simulate(500, images=300, gain=0)
    assert 0.915 <= single <= 0.98
    assert 0.915 <= paired <= 0.98
    assert 0.02 <= significant <= 0.08
    assert by_question < 0.8  # The clustering is strong enough to break a naive interval.


def test_a_real_gain_is_covered_and_found(few_resamples):
    _, paired, significant, _ = simulate(300, images=300, gain=10)
    assert paired >= 0.9
    assert significant > 0.6


if __name__ == "__main__":  # The figures in docs/results.md.
    for images, gain in (24, 0), (180, 0), (840, 0), (840, 5):
        print(images, gain, simulate(2000, images, gain))
