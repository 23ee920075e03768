import numpy as np
import pytest
from scipy.stats import binomtest

from sightcheck.export.classification.methods.hand_off import error_bound, fit_hand_off


@pytest.mark.parametrize(("errors", "frames"), [(0, 200), (7, 500), (3, 3)])
def test_the_bound_is_clopper_and_pearsons(errors, frames):
    expected = binomtest(errors, frames, alternative="less").proportion_ci(0.95).high
    assert error_bound(np.array(errors), np.array(frames)) == pytest.approx(expected)


def test_the_tolerance_holds_in_95_of_100_exports_though_the_scores_flatter():
    """A score of s errs with probability 0.2 * (1 - s), so the error from a threshold t up is 0.1 * (1 - t)."""
    rng, true_errors = np.random.default_rng(0), []
    for _ in range(200):
        score = rng.random(1000)
        found = fit_hand_off(0.9 + score / 10, rng.random(1000) > 0.2 * (1 - score), np.arange(1000), 0.05)
        true_errors.append(1 - (found.threshold or 1))
    assert binomtest(sum(error > 0.05 for error in true_errors), 200, 0.05, "greater").pvalue > 0.05
    assert np.median(true_errors) > 0.025


def test_repeats_of_a_scene_prove_no_more_than_the_scene():
    rng, scenes = np.random.default_rng(0), np.arange(1000)
    score = rng.random(1000)
    once = 0.9 + score / 10, rng.random(1000) > 0.2 * (1 - score), scenes
    repeated = [array.repeat(20) for array in once]
    found = fit_hand_off(*repeated, 0.05)
    assert found.model_dump() == pytest.approx(fit_hand_off(*once, 0.05).model_dump())
    assert found.kept < fit_hand_off(*repeated[:2], np.arange(20_000), 0.05).kept


def test_nothing_is_kept_when_nothing_can_be_proved():
    found = fit_hand_off(np.full(300, 0.99), np.arange(300) % 10 > 0, np.arange(300), 0.02)
    assert (found.threshold, found.kept) == (None, 0)
    assert found.bound > 0.1


def test_a_frame_that_is_probably_wrong_is_never_kept():
    assert fit_hand_off(np.linspace(0, 1, 1001), np.ones(1001, bool), np.arange(1001), 0.02).threshold == 0.5
    assert fit_hand_off(np.full(1001, 0.4), np.ones(1001, bool), np.arange(1001), 0.02).threshold is None
