import numpy as np
import pytest

from sightcheck.kernels.hand_off import accept_frames, discount_frames, no_recent, no_trend
from sightcheck.kernels.window import BROKEN, OUT_OF_RANGE, PROBABILITY, RESIDUAL, ROW_COLUMNS, SHIFT_AXES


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


def discounted(doubtful=0.0, shift=0.0, beyond=0.0, batch=1):
    """Of 300 usual frames, 300 with these shares of doubtful and out-of-range ones, and 300 usual ones again."""
    rng, rows, changed = np.random.default_rng(0), np.zeros((900, ROW_COLUMNS)), np.arange(900) // 300 == 1
    rows[:, RESIDUAL:BROKEN] = rng.normal(size=(900, SHIFT_AXES)) + shift * changed[:, None]
    rows[:, PROBABILITY] = np.where(rng.random(900) < 0.05 + doubtful * changed, 0.2, 0.99)
    rows[:, OUT_OF_RANGE] = rng.random(900) < beyond * changed
    trend, found = no_trend(), np.zeros(900)
    for part in (slice(first, first + batch) for first in range(0, 900, batch)):
        discount_frames(rows[part], np.full(batch, 0.95), 1.0, trend, found[part])
    return found


@pytest.mark.parametrize("change", [{"doubtful": 0.3}, {"beyond": 0.4}])
def test_nothing_is_foreseen_amid_unexplained_doubt_or_many_frames_out_of_range(change):
    found = discounted(**change)
    assert found[:300].all() and not found[400:600].any() and found[800:].all()
    assert (found == discounted(**change, batch=16)).all()


def test_doubt_that_a_shift_explains_is_foreseen_and_a_stray_frame_costs_only_itself():
    assert np.mean(discounted(doubtful=0.3, shift=1.5)[300:600] > 0.9) > 0.6
    assert 0 < np.sum(discounted(beyond=0.02) == 0) < 15


def test_a_shift_doubles_the_error_that_a_sure_frame_is_charged_with():
    errors = 1 - discounted(shift=1.5)
    assert np.median(errors[100:300]) == pytest.approx(0.01, abs=0.001)
    assert np.median(errors[400:600]) == pytest.approx(0.02, abs=0.002)
