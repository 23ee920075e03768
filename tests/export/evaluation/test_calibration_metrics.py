import numpy as np
import pytest
from calibration import figures, measure_calibration
from sklearn.calibration import calibration_curve
from sklearn.metrics import log_loss

from sightcheck.export.evaluation.calibration_metrics import (
    BINS,
    CalibrationSums,
    bin_of,
    reliability_bins,
)


def awkward_sample(seed):
    """Six classes, of which the last two never occur, and some rows that hold only 0 and 1."""
    rng = np.random.default_rng(seed)
    probabilities = rng.dirichlet(np.full(6, 0.3), 400)
    probabilities[:40] = np.eye(6)[rng.integers(6, size=40)]
    labels = np.where(rng.random(400) < 0.6, probabilities[:, :4].argmax(1), rng.integers(4, size=400))
    return probabilities, labels


@pytest.mark.parametrize("seed", range(5))
def test_metrics_agree_with_scikit_learn(seed):
    probabilities, labels = awkward_sample(seed)
    confidence, right = probabilities.max(1), probabilities.argmax(1) == labels
    accuracy, mean_confidence = calibration_curve(right, confidence, n_bins=BINS, strategy="uniform")
    counts = np.histogram(confidence, BINS, (0, 1))[0]
    gaps = np.abs(accuracy - mean_confidence)

    ece, mce, nll, brier = measure_calibration(probabilities, labels)
    assert ece == pytest.approx(np.average(gaps, weights=counts[counts > 0]))
    assert mce == pytest.approx(gaps.max())
    assert nll == pytest.approx(log_loss(labels, probabilities, labels=range(6)))
    assert brier == pytest.approx(((probabilities - np.eye(6)[labels]) ** 2).sum(1).mean())


def test_certainty_scores_best_when_right_and_worst_when_wrong():
    assert measure_calibration(np.eye(3), np.arange(3)) == (0, 0, 0, 0)
    assert measure_calibration(np.eye(3), np.array([1, 2, 0])) == pytest.approx((1, 1, 52 * np.log(2), 2))


def test_bins_hold_their_upper_edge_and_zero():
    assert bin_of(np.array([0, 0.25, 0.2501, 1]), 4).tolist() == [0, 0, 1, 3]
    bins = reliability_bins(np.array([0.0, 0.0, 1.0, 1.0]), np.array([True, False, True, True]))
    assert (bins.ece, bins.mce) == (0.25, 0.5)


def test_confidence_is_that_of_the_given_answer():
    assert measure_calibration(np.array([[0.3, 0.7]]), np.array([0]), np.array([0]))[0] == pytest.approx(0.7)


def test_a_stream_in_parts_scores_as_the_whole():
    probabilities, labels = awkward_sample(0)
    sums = CalibrationSums()
    for rows in np.split(np.arange(400), [1, 1, 150]):
        sums.add(probabilities[rows], labels[rows])
    assert figures(sums.result()) == pytest.approx(measure_calibration(probabilities, labels))
