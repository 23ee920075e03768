"""A segmenter's metrics, in constant memory. Pixels whose label is none of the model's classes, such as 255, are left
out."""

from typing import NamedTuple

import numpy as np

from sightcheck.export.evaluation.calibration_metrics import BINS, CalibrationSums, bin_of
from sightcheck.export.evaluation.ranking import Ranking
from sightcheck.kernels.arrays import Array

SAMPLED_PIXELS = 20_000
MASK_VALUES = 256


class PixelConfusion:
    """Counts every pixel."""

    def __init__(self, classes: int) -> None:
        self.counts = np.zeros((classes, classes), np.int64)
        """A row for each true class, and a column for each predicted one."""
        self.pixels = np.zeros(classes, np.int64)
        """Of each true class. Those for which no class was predicted count here alone, and so as wrong."""

    def add(self, predicted: Array, mask: Array) -> None:
        """Both are uint8, of one shape."""
        pairs = (mask.astype(np.uint16) * MASK_VALUES + predicted).ravel()
        counts = np.bincount(pairs, minlength=MASK_VALUES**2).reshape(MASK_VALUES, MASK_VALUES)
        self.counts += counts[: len(self.counts), : len(self.counts)]
        self.pixels += counts[: len(self.counts)].sum(1)

    @property
    def accuracy(self) -> float | None:
        return float(self.counts.trace() / self.pixels.sum()) if self.pixels.any() else None

    @property
    def iou(self) -> dict[int, float]:
        """By class, for those that occur or are predicted."""
        hits = self.counts.diagonal()
        unions = self.counts.sum(0) + self.pixels - hits
        return {int(label): float(hits[label] / unions[label]) for label in np.flatnonzero(unions)}

    @property
    def miou(self) -> float | None:
        return float(np.mean(list(self.iou.values()))) if self.pixels.any() else None


def sample_pixels(wanted: Array, rng: np.random.Generator, count: int = SAMPLED_PIXELS) -> Array:
    """The flat indices, in order, of up to `count` pixels where `wanted`, such as `mask < classes`, is true."""
    places = np.flatnonzero(wanted)
    return places if len(places) <= count else np.sort(rng.choice(places, count, replace=False, shuffle=False))


class PixelCalibration(NamedTuple):
    ece: float
    mce: float
    nll: float
    brier: float
    adaptive_ece: float
    classwise_ece: float
    ks_error: float
    prr: float | None


class PixelCalibrationSums:
    """One for each calibrator. Takes each image's sampled pixels, one a row."""

    def __init__(self, classes: int) -> None:
        self.plain, self.ranking = CalibrationSums(), Ranking()
        self._class_gaps = np.zeros((classes, BINS))

    def add(self, probabilities: Array, labels: Array, predicted: Array | None = None) -> None:
        rows = np.arange(len(labels))
        predicted = probabilities.argmax(1) if predicted is None else predicted
        self.plain.add(probabilities, labels, predicted)
        self.ranking.add(probabilities[rows, predicted], predicted == labels)

        # Nearly all probabilities lie in the first bin, so all go there, and the few others then move out.
        self._class_gaps[:, 0] += probabilities.sum(0, dtype=float)
        pixels, classes = np.nonzero(probabilities >= 1 / BINS)
        large = probabilities[pixels, classes].astype(float)
        np.subtract.at(self._class_gaps[:, 0], classes, large)
        np.add.at(self._class_gaps, (classes, bin_of(large)), large)
        np.subtract.at(self._class_gaps, (labels, bin_of(probabilities[rows, labels])), 1.0)

    def result(self) -> PixelCalibration | None:
        """None if no pixel had a label."""
        if not (pixels := self.plain.bins.samples.sum()):
            return None
        return PixelCalibration(
            *self.plain.result(),
            adaptive_ece=self.ranking.equal_mass_bins().ece,
            classwise_ece=float(np.abs(self._class_gaps).sum(1).mean() / pixels),
            ks_error=self.ranking.ks_error,
            prr=self.ranking.prr,
        )
