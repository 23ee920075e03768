import numpy as np
import pytest
from scipy.special import expit

from sightcheck.kernels.judge import GATES, Judge, judge_frames


def random_judge(random, signals):
    centre, scale = random.normal(size=signals), random.uniform(0.5, 2, signals)
    return Judge(centre, scale, centre + np.outer([-2, 2], scale), random.normal(0, 0.3, (1 + GATES, signals)), 0.7)


def judged(signals, judge):
    probability, out_of_range = np.full(len(signals), np.nan), np.ones(len(signals), bool)
    judge_frames(signals.astype(np.float32), judge, probability, out_of_range)
    return probability, out_of_range


@pytest.mark.parametrize("count", [GATES, 5, 30])
def test_probabilities_equal_numpy(count):
    random = np.random.default_rng(count)
    judge = random_judge(random, count)
    signals = random.normal(judge.centre, judge.scale, (300, count)).astype(np.float32)
    signals[0, 0], signals[1, -1] = np.inf, -np.inf
    held = signals.clip(*judge.bounds)
    scores = (held - judge.centre) / judge.scale
    log_odds = (
        judge.bias
        + scores @ judge.weights[0]
        + np.sum(np.tanh(scores[:, :GATES]) * (scores @ judge.weights[1:].T), axis=1)
    )
    probability, out_of_range = judged(signals, judge)
    np.testing.assert_allclose(probability, expit(log_odds), rtol=1e-9)
    np.testing.assert_array_equal(out_of_range, (held != signals).any(1))
    assert 0 < out_of_range.mean() < 1


@pytest.mark.parametrize(("bias", "expected"), [(-1e4, 0), (1e4, 1)])
def test_extreme_log_odds_saturate(bias, expected):
    judge = random_judge(np.random.default_rng(0), 3)._replace(bias=bias)
    assert judged(judge.centre[None], judge)[0].tolist() == [expected]
