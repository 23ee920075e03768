"""How well probabilities match the truth. Everything is read from sums, so a stream takes constant memory."""

from typing import NamedTuple

import numpy as np

from sightcheck.export.evaluation.results import Scores
from sightcheck.kernels.arrays import Array

BINS = 15
MIN_PROBABILITY = float(np.finfo(float).eps)
"""Keeps the likelihood finite where a calibrator gives the true class exactly 0."""


class Bins(NamedTuple):
    """A reliability diagram: for each bin, its samples, the sum of their confidences, and how many were right."""

    samples: Array
    confidence: Array
    right: Array

    @property
    def ece(self) -> float:
        return float(np.abs(self.right - self.confidence).sum() / self.samples.sum())

    @property
    def mce(self) -> float:
        return float((np.abs(self.right - self.confidence) / np.maximum(self.samples, 1)).max())


def bin_of(confidence: Array, bins: int = BINS) -> Array:
    """Bins of equal width hold their upper edge. The first also holds 0."""
    return np.asarray(np.clip(np.ceil(np.multiply(confidence, bins, dtype=float)) - 1, 0, bins - 1), np.intp)


def sum_bins(indices: Array, confidence: Array, right: Array, bins: int) -> Bins:
    return Bins(*(np.bincount(indices, weights, bins) for weights in (None, confidence, right)))


def reliability_bins(confidence: Array, right: Array, bins: int = BINS) -> Bins:
    return sum_bins(bin_of(confidence, bins), confidence, right, bins)


class CalibrationSums:
    """The sums behind ECE, MCE, NLL and the Brier score. It takes a stream in parts of any size."""

    def __init__(self) -> None:
        self._bins = np.zeros((len(Bins._fields), BINS))
        self._log_loss = self._squared_error = 0.0

    def add(self, probabilities: Array, labels: Array, predicted: Array | None = None) -> None:
        """`probabilities` is [samples, classes]. Give `predicted` where the answer need not be the most probable."""
        rows = np.arange(len(labels))
        predicted = probabilities.argmax(1) if predicted is None else predicted
        of_truth = probabilities[rows, labels].astype(float)
        self._bins += reliability_bins(probabilities[rows, predicted], predicted == labels)
        self._log_loss -= np.log(np.maximum(of_truth, MIN_PROBABILITY)).sum()
        self._squared_error += (np.einsum("ij,ij->i", probabilities, probabilities) - 2 * of_truth + 1).sum()

    @property
    def bins(self) -> Bins:
        return Bins(*self._bins)

    def result(self) -> Scores:
        bins, samples = self.bins, self.bins.samples.sum()
        return Scores(ece=bins.ece, mce=bins.mce, nll=self._log_loss / samples, brier=self._squared_error / samples)
