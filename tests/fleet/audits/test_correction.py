import random

import numpy as np
import pytest
from crowds import simulated_crowd

from sightcheck.fleet.audits.consensus import merge_labels
from sightcheck.fleet.audits.correction import Audits, correct
from sightcheck.runtime.outputs.reservoir import Reservoir, audit_weight


def draw(probability, count, seed):
    reservoir = Reservoir(count, random.Random(seed))
    for frame, value in enumerate(probability.tolist()):
        reservoir.offer(audit_weight(value * (1 - value)), frame.__int__)
    return map(np.array, zip(*reservoir.drawn(), strict=True))


def simulate(truth_of, answer, count=100, points=1, trials=120):
    """The errors, and how often the interval covers the truth."""
    errors, covered = [], 0
    for seed in range(trials):
        rng = np.random.default_rng(seed)
        probability = rng.beta(0.6, 0.2, 1000)
        right = rng.random((1000, points)) < truth_of(probability)[:, None]
        drawn, chance = draw(probability, count, seed)
        evidence = answer(right[drawn], rng)
        corrected = correct(Audits(chance, probability[drawn], evidence), probability.mean())
        low, high = corrected.interval()
        errors.append(corrected.estimate - right.mean())
        covered += low <= right.mean() <= high
    return np.array(errors), covered / trials


def perfect(right, rng):
    return right * 1e9


def test_a_good_oracle_cuts_the_variance():
    errors, coverage = simulate(lambda p: p, perfect)
    assert coverage > 0.84
    assert np.mean(errors**2) < 0.6 * 0.75 * 0.25 / 100


@pytest.mark.parametrize("points", [1, 10])
@pytest.mark.parametrize("truth_of", [lambda p: 0.6 * p, lambda p: 1 - p, lambda p: 0 * p + 0.99])
def test_a_wrong_oracle_does_not_bias_the_estimate(truth_of, points):
    errors, coverage = simulate(truth_of, perfect, points=points)
    assert coverage > 0.83
    assert abs(errors.mean()) < 0.015


def test_errors_of_simulated_labellers_are_allowed_for():
    def sloppy(right, rng):
        answers, truth = simulated_crowd([0.7] * 4, len(right), 4, 2, seed=rng.integers(1 << 30))
        predicted = np.where(right[:, 0], truth, (truth + rng.integers(1, 4, len(truth))) % 4)
        return merge_labels(answers, 4, asked=predicted).evidence[:, None]

    errors, coverage = simulate(lambda p: 0.9 * p, sloppy, count=200, trials=40)
    assert coverage > 0.8
    assert abs(errors.mean()) < 0.03  # agreement with one such labeller is 13 points too low


def test_skipping_the_wrong_frames_only_widens_the_interval():
    def evasive(right, rng):
        skipped = ~right & (rng.random(right.shape) < 0.7)
        return np.where(skipped, np.nan, right * 1e9)

    errors, coverage = simulate(lambda p: 0.8 * p, evasive)
    assert errors.mean() > 0.05
    assert coverage > 0.95


@pytest.mark.parametrize("count", [1, 2, 5])
def test_a_few_right_answers_give_a_wide_interval(count):
    ones = np.ones(count)
    audits = Audits(ones / 1000, ones * 0.99, ones[:, None] * 1e9)
    assert correct(audits, 0.99).interval()[0] < 0.75
    assert correct(audits._replace(evidence=ones[:, None] * np.nan), 0.99) is None
