"""How well each of a segmenter's confidences is calibrated, and how well it tells the unfamiliar."""

import math
from collections import defaultdict

import numpy as np
from scipy.special import softmax

from sightcheck.export.evaluation.marking import oracle_probabilities
from sightcheck.export.evaluation.ranking import Ranking
from sightcheck.export.evaluation.results import ORACLE, RAW, UNFAMILIARITY, Separation
from sightcheck.export.segmentation.label_maps import IGNORED
from sightcheck.export.segmentation.pixel_metrics import SAMPLED_PIXELS, PixelCalibrationSums, sample_pixels
from sightcheck.kernels.arrays import Array
from sightcheck.kernels.maps import empty_maps, map_frames
from sightcheck.kernels.temperatures import one_temperature
from sightcheck.runtime.backends.batch import Batch
from sightcheck.runtime.bundle.files import Bundle
from sightcheck.runtime.tasks.segmentation.pixel_maps import PixelMaps
from sightcheck.runtime.tasks.segmentation.scorer import SegmenterTables, middles


def _between(planes: Array, rows: Array, columns: Array) -> Array:
    """[..., height, width] read bilinearly at these positions, which make the last axis."""
    (down, top), (across, left) = np.modf(rows), np.modf(columns)
    flat, width = planes.reshape(*planes.shape[:-2], -1), planes.shape[-1]
    upper = top.astype(np.intp) * width + left.astype(np.intp)
    above, below = (
        flat.take(corner, -1) * (1 - across) + flat.take(corner + (across > 0), -1) * across
        for corner in (upper, upper + width * (down > 0))
    )
    return np.asarray(above * (1 - down) + below * down)


class PixelScorer:
    """Scores each confidence on pixels that are sampled at the mask's own size. Higher means more trust."""

    def __init__(self, bundle: Bundle, tables: SegmenterTables) -> None:
        self._bundle, self._upsampling, self._classes = bundle, tables.upsampling, len(bundle.manifest.classes)
        raw = one_temperature(1, len(tables.calibrators.temperature.tap_weights))
        self._calibrators = {RAW: raw, **tables.calibrators._asdict()}
        self.sums = {name: PixelCalibrationSums(self._classes) for name in (*self._calibrators, ORACLE)}
        self._of_images: dict[str, list[float]] = {name: [] for name in (*self.sums, UNFAMILIARITY)}
        self._of_regions = defaultdict[str, Ranking](Ranking)
        self._rng = np.random.default_rng(0)

    def add(self, batch: Batch, frame: int, maps: PixelMaps, mask: Array) -> None:
        rows, columns, labels = self._sample(mask, maps.mask.shape)
        known, positions = labels < self._classes, (self._upsampling.rows[rows], self._upsampling.columns[columns])
        coarse, image, taps = (a[frame : frame + 1] for a in (batch.outputs.logits, batch.images, batch.outputs.taps))
        logits, calibrated = _between(coarse[0], *positions).T, empty_maps(coarse, self._upsampling)
        predicted = logits.argmax(1)

        def rank(name: str, of_image: float, of_pixels: Array) -> None:
            self._of_images[name].append(min(float(of_image), 1))
            self._of_regions[name].add(of_pixels, known)

        def score(name: str, of_image: float, probabilities: Array) -> None:
            self.sums[name].add(probabilities[known], labels[known], predicted[known])
            rank(name, of_image, probabilities[np.arange(len(labels)), predicted])

        for name, table in self._calibrators.items():
            map_frames(coarse, image, taps, table, self._upsampling, calibrated)
            temperatures = _between(calibrated.temperatures[0], *positions)
            score(name, calibrated.confidence.mean(), softmax(logits / temperatures[:, None], axis=1))
        probability = np.minimum(maps.probability[rows, columns], 1)
        score(ORACLE, maps.probability.mean(), oracle_probabilities(self._bundle, logits, predicted, probability))
        rank(UNFAMILIARITY, 1 - maps.unfamiliarity, np.maximum(1 - maps.unfamiliar[rows, columns], 0))

    def _sample(self, mask: Array, shape: tuple[int, ...]) -> tuple[Array, Array, Array]:
        """Rows and columns of the model's input, and their labels. No foreign object is too small to be drawn from."""
        labelled, known = mask != IGNORED, mask < self._classes
        rate = SAMPLED_PIXELS / (np.count_nonzero(labelled) or 1)
        kinds = known, labelled & ~known
        indices = [sample_pixels(kind, self._rng, math.ceil(rate * np.count_nonzero(kind))) for kind in kinds]
        rows, columns = np.divmod(np.concatenate(indices), mask.shape[1])
        to_row, to_column = map(middles, mask.shape, shape)
        return to_row[rows], to_column[columns], mask[rows, columns]

    def separations(self, familiar: "PixelScorer") -> dict[str, Separation]:
        found = {}
        for name, scores in self._of_images.items():
            images = Ranking()
            images.add(np.array(scores), False)
            if familiar is not self:
                images.add(np.array(familiar._of_images[name]), True)
            found[name] = Separation(image=images.auroc, region=self._of_regions[name].auroc)
        return found
