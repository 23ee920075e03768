"""The calibration figures of one array of probabilities."""

from sightcheck.export.evaluation.calibration_metrics import CalibrationSums


def figures(scores):
    return scores.ece, scores.mce, scores.nll, scores.brier


def measure_calibration(probabilities, labels, predicted=None):
    (sums := CalibrationSums()).add(probabilities, labels, predicted)
    return figures(sums.result())
