import numpy as np
import pytest

from sightcheck.kernels.hand_off import accept_frames, no_recent


def accept(probability, batch, threshold=0.5):
    recent, accepted = no_recent(300), np.zeros(len(probability), bool)
    for first in range(0, len(probability), batch):
        accept_frames(probability[first : first + batch], 0.02, threshold, recent, accepted[first : first + batch])
    return accepted


@pytest.mark.parametrize("seed", range(3))
def test_the_threshold_rises_with_a_fault_and_keeps_the_tolerance(seed):
    rng = np.random.default_rng(seed)
    probability = np.append(rng.beta(3, 0.1, 1500), rng.beta(1, 0.4, 1500))
    accepted = accept(probability, batch=1)
    assert (accepted == accept(probability, batch=16)).all()
    assert 1 - probability[probability >= 0.5][-1000:].mean() > 0.1, "a fixed threshold would fail"
    for part in slice(1500), slice(1500, 1800), slice(1800, None):
        assert 0.012 < 1 - probability[part][accepted[part]].mean() < 0.025
    assert 1 - probability[accepted].mean() <= 0.02


def test_slack_never_buys_a_frame_under_the_threshold():
    assert accept(np.array([1.0] * 100 + [0.6, 0.4]), batch=7).tolist() == [True] * 101 + [False]
