"""Finds the hand-off threshold that the calibration images prove."""

import numpy as np
from scipy.stats import beta

from sightcheck.export.classification.options import CONFIDENCE_LEVEL
from sightcheck.export.fitting.near_duplicates import running_counts
from sightcheck.kernels.arrays import Array
from sightcheck.runtime.bundle.manifest import HandOff

LOWEST_THRESHOLD = 0.5
"""A frame that is more likely wrong than right is reviewed, whatever slack the others leave."""


def error_bound(errors: Array, frames: Array) -> Array:
    """Clopper and Pearson's upper bound."""
    return np.where(errors < frames, beta.ppf(CONFIDENCE_LEVEL, errors + 1, np.maximum(frames - errors, 1e-9)), 1)


def fit_hand_off(probability: Array, right: Array, scenes: Array, tolerance: float) -> HandOff:
    """Lowers the threshold until the bound first fails. Tests in an order fixed beforehand need no correction.

    The first test is where the probabilities, without the labels, promise the tightest bound. Frames of one scene may
    all err together, so each bound takes their share of errors as seen in only their effective count.
    """
    order = np.argsort(-probability)
    probability, counts = probability[order], running_counts(scenes[order])
    weights = counts / np.arange(1, len(counts) + 1)
    errors, expected = weights * np.cumsum(~right[order]), weights * np.cumsum(1 - probability)
    ends = np.flatnonzero(np.diff(probability, append=-1))  # ties are kept or reviewed together
    if not len(ends := ends[probability[ends] >= LOWEST_THRESHOLD]):
        return HandOff(tolerance=tolerance, threshold=None, kept=0, bound=1)
    enough = error_bound(0 * ends, counts[ends]) <= tolerance  # too few prove nothing
    ends = ends[enough.argmax() if enough.any() else -1 :]
    ends = ends[error_bound(expected[ends], counts[ends]).argmin() :]
    bounds = error_bound(errors[ends], counts[ends])
    passed = int(np.logical_and.accumulate(bounds <= tolerance).sum())
    if not passed:
        return HandOff(tolerance=tolerance, threshold=None, kept=0, bound=bounds[0])
    last = ends[passed - 1]
    return HandOff(
        tolerance=tolerance, threshold=probability[last], kept=(last + 1) / len(right), bound=bounds[passed - 1]
    )
