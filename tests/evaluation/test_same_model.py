"""How often simulated servers are taken for another model."""

import random
from statistics import fmean

import pytest
from made_runs import answered, questions

from mmad_tasks.evaluation import same_model

QUESTIONS = list(questions(4))
RECORDS = [{letter: answered(q, letter) for letter in q.options} for q in QUESTIONS]


def model(rng, skill, noise, like=None, changed=1.0):
    """It has a usual letter for each question, and gives any letter with probability `noise`."""
    usual = [q.answer if rng.random() < skill else rng.choice(list(q.options)) for q in QUESTIONS]
    for n, question in enumerate(QUESTIONS if like else []):
        others = [letter for letter in question.options if letter != like[n]]
        usual[n] = rng.choice(others) if rng.random() < changed else like[n]

    def ask(n):
        return RECORDS[n][rng.choice(list(RECORDS[n])) if rng.random() < noise else usual[n]]

    return usual, ask


def share_taken_for_another(noise, sampled, skill=0.6, changed=0.0):
    rng, found = random.Random(0), 0
    for _ in range(1000):
        usual, before = model(rng, skill, noise)
        _, now = model(rng, skill, noise, like=usual, changed=changed)
        pairs = [(before(n), now(n)) for n in range(same_model.FIRST_ASKED)]
        differing = [n for n, pair in enumerate(pairs) if same_model.differences(*pair)]
        triples = [(*pairs[n], now(n)) for n in differing[: same_model.ASKED_AGAIN]]
        share = fmean(before(n % 20).correct for n in range(200))
        found += same_model.is_another_model(pairs, triples, share, sampled)
    return found / 1000


@pytest.mark.parametrize(
    ("noise", "sampled", "most"),
    [
        (0, False, 0),
        (0.02, False, 0.01),
        (0.3, False, 0.02),
        (1, False, 0.005),
        (0.3, True, 0.002),
        (1, True, 0.003),
    ],
)
def test_the_same_model_is_seldom_taken_for_another(noise, sampled, most):
    assert share_taken_for_another(noise, sampled) <= most


@pytest.mark.parametrize(
    ("noise", "sampled", "skill", "changed", "least"),
    [
        (0, False, 0.6, 1, 1),
        (0, False, 0.6, 0.3, 0.95),
        (0.1, True, 1, 1, 0.95),
        (0.02, False, 0.6, 0.4, 0.85),
    ],
)
def test_another_model_is_found(noise, sampled, skill, changed, least):
    assert share_taken_for_another(noise, sampled, skill, changed) >= least


@pytest.mark.parametrize("skill", [0.4, 0.6, 0.9])
def test_a_sampled_model_that_is_always_wrong_is_found(skill):
    rng = random.Random(0)

    def wrong(n):
        return rng.choice([record for record in RECORDS[n].values() if not record.correct])

    found = 0
    for _ in range(1000):
        right = [RECORDS[n][question.answer] for n, question in enumerate(QUESTIONS)]
        pairs = [(right[n] if rng.random() < skill else wrong(n), wrong(n)) for n in range(20)]
        found += same_model.is_another_model(pairs, [], skill, sampled=True)
    assert found >= 990
