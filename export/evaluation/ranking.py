"""Figures that need a stream sorted by score, read from a fine histogram so that memory stays constant."""

import numpy as np
from scipy.special import logit

from sightcheck.export.evaluation.calibration_metrics import BINS, Bins, bin_of, sum_bins
from sightcheck.kernels.arrays import Array

STEPS, MAX_LOG_ODDS = 2**16, 20
"""Steps are even in log odds, since confidences crowd against 1. Scores within one step count as tied."""


class Ranking:
    """A histogram of scores from 0 to 1, each right or not. Pass an unbounded distance `d` as `1 / (1 + d)`."""

    def __init__(self) -> None:
        self._steps = np.zeros((len(Bins._fields), STEPS))

    def add(self, scores: Array, right: Array | bool) -> None:
        """To tell two streams apart, add the familiar one with True and the other with False."""
        steps = bin_of(np.clip(logit(scores) / (2 * MAX_LOG_ODDS) + 0.5, 0, 1), STEPS)
        self._steps += sum_bins(steps, scores, np.broadcast_to(right, scores.shape), STEPS)

    def _running_sums(self) -> Array:
        """The fields of `Bins`, from zero and then from the highest score down."""
        return np.pad(self._steps[:, self._steps[0] > 0][:, ::-1].cumsum(1), ((0, 0), (1, 0)))

    def _running_sums_at(self, shares: Array) -> Array:
        """The same for these shares of the stream. Ties are split evenly."""
        sums = self._running_sums()
        return np.array([np.interp(shares * sums[0, -1], sums[0], field) for field in sums])

    def equal_mass_bins(self, bins: int = BINS) -> Bins:
        return Bins(*np.diff(self._running_sums_at(np.linspace(0, 1, bins + 1)))[:, ::-1])

    def risks(self, coverages: Array) -> Array:
        """The error among the top-scored share of the stream, for each share above 0."""
        samples, _, right = self._running_sums_at(coverages)
        return np.asarray(np.maximum(1 - right / samples, 0))

    @property
    def ks_error(self) -> float:
        samples, confidence, right = self._running_sums()
        gaps = confidence - right
        return float(np.abs(gaps[-1] - gaps).max() / samples[-1])  # summed from the least confident up

    @property
    def auroc(self) -> float | None:
        """None unless the stream holds both kinds."""
        samples, _, right = self._running_sums()
        pairs = right[-1] * (samples[-1] - right[-1])
        return float(np.trapezoid(right, samples - right) / pairs) if pairs else None

    @property
    def prr(self) -> float | None:
        """The prediction rejection ratio: 1 if the errors have the lowest scores, and 0 for a random order."""
        auroc = self.auroc
        return None if auroc is None else 2 * auroc - 1
