"""Finds the hand-off threshold that the calibration images prove."""

import numpy as np
from scipy.stats import beta

from sightcheck.export.methods.options import CONFIDENCE_LEVEL
from sightcheck.kernels.compiler import Array
from sightcheck.runtime.methods.record import HandOff

LOWEST_THRESHOLD = 0.5
"""A frame that is more likely wrong than right is reviewed, whatever slack the others leave."""


def error_bound(errors: Array, frames: Array) -> Array:
    """Clopper and Pearson's upper bound."""
    return np.where(errors < frames, beta.ppf(CONFIDENCE_LEVEL, errors + 1, np.maximum(frames - errors, 1e-9)), 1)


def fit_hand_off(probability: Array, right: Array, tolerance: float) -> HandOff:
    """Lowers the threshold until the bound first fails. Tests in an order fixed beforehand need no correction.

    The first test is where the probabilities, without the labels, promise the tightest bound.
    """
    order = np.argsort(-probability)
    probability, errors = probability[order], np.cumsum(~right[order])
    ends = np.flatnonzero(np.diff(probability, append=-1))  # ties are kept or reviewed together
    if not len(ends := ends[probability[ends] >= LOWEST_THRESHOLD]):
        return HandOff(tolerance=tolerance, threshold=None, kept=0, bound=1)
    ends = ends[min(np.sum(error_bound(0 * ends, ends + 1) > tolerance), len(ends) - 1) :]  # too few prove nothing
    ends = ends[error_bound(np.cumsum(1 - probability)[ends], ends + 1).argmin() :]
    bounds = error_bound(errors[ends], ends + 1)
    passed = int(np.logical_and.accumulate(bounds <= tolerance).sum())
    if not passed:
        return HandOff(tolerance=tolerance, threshold=None, kept=0, bound=bounds[0])
    last = ends[passed - 1]
    return HandOff(
        tolerance=tolerance, threshold=probability[last], kept=(last + 1) / len(right), bound=bounds[passed - 1]
    )
