"""A segmenter's metrics, in constant memory. Pixels whose label is none of the model's classes, such as 255, are left
out."""

import numpy as np

from sightcheck.export.evaluation.calibration_metrics import BINS, CalibrationSums, bin_of
from sightcheck.export.evaluation.ranking import Ranking
from sightcheck.export.evaluation.results import PixelScores
from sightcheck.kernels.arrays import Array
from sightcheck.runtime.common.errors import SightcheckError

SAMPLED_PIXELS = 20_000
MASK_VALUES = 256


class PixelConfusion:
    """A confusion matrix that counts every pixel."""

    def __init__(self, classes: int) -> None:
        self.counts = np.zeros((classes, classes), np.int64)
        """[true classes, predicted classes]."""
        self.pixels = np.zeros(classes, np.int64)
        """[true classes]. Pixels for which no class was predicted count here alone, and so as wrong."""

    def add(self, predicted: Array, mask: Array) -> None:
        """Both are uint8 [height, width]."""
        pairs = (mask.astype(np.uint16) * MASK_VALUES + predicted).ravel()
        counts = np.bincount(pairs, minlength=MASK_VALUES**2).reshape(MASK_VALUES, MASK_VALUES)
        self.counts += counts[: len(self.counts), : len(self.counts)]
        self.pixels += counts[: len(self.counts)].sum(1)

    @property
    def accuracy(self) -> float | None:
        return float(self.counts.trace() / self.pixels.sum()) if self.pixels.any() else None

    @property
    def iou(self) -> dict[int, float]:
        """The IoU of each class that occurs or is predicted."""
        hits = self.counts.diagonal()
        unions = self.counts.sum(0) + self.pixels - hits
        return {int(label): float(hits[label] / unions[label]) for label in np.flatnonzero(unions)}

    @property
    def miou(self) -> float | None:
        return float(np.mean(list(self.iou.values()))) if self.pixels.any() else None


def require_two_classes(pixels_by_class: Array, masks: str = "The masks") -> None:
    if np.count_nonzero(pixels_by_class) < 2:
        raise SightcheckError(
            f"{masks} hold one class only, since 255 marks pixels without a label: number the classes from 0, "
            "so that black and white become 0 and 1."
        )


def sample_pixels(wanted: Array, rng: np.random.Generator, count: int = SAMPLED_PIXELS) -> Array:
    """The flat indices, in order, of up to `count` pixels where `wanted`, such as `mask < classes`, is true."""
    indices = np.flatnonzero(wanted)
    return indices if len(indices) <= count else np.sort(rng.choice(indices, count, replace=False, shuffle=False))


class PixelCalibrationSums:
    """The sums of one calibrator. It takes each image's sampled pixels, as [pixels, classes]."""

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

    def result(self) -> PixelScores | None:
        """None if no pixel had a label."""
        if not (pixels := self.plain.bins.samples.sum()):
            return None
        return PixelScores(
            **dict(self.plain.result()),
            adaptive_ece=self.ranking.equal_mass_bins().ece,
            classwise_ece=float(np.abs(self._class_gaps).sum(1).mean() / pixels),
            ks_error=self.ranking.ks_error,
            prr=self.ranking.prr,
        )
