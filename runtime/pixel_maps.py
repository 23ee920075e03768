"""What users get of one segmented frame."""

from dataclasses import dataclass, field
from functools import cached_property

import cv2
import numpy as np

from sightcheck.kernels.compiler import Array


@dataclass(frozen=True, eq=False)
class PixelMaps:
    """Every map has the height and width of the model's input. The float ones are scaled up when first read."""

    mask: Array
    """The predicted class of each pixel."""
    unfamiliarity: float
    """From 0 to 1, for the whole picture. One calibration image in a hundred is over a half."""
    _confidence: Array = field(repr=False)
    _probability: Array = field(repr=False)
    _unfamiliar: Array = field(repr=False)

    @cached_property
    def confidence(self) -> Array:
        """The model's own, after the bundle's calibrator."""
        return self._scaled(self._confidence, cv2.INTER_LINEAR)

    @cached_property
    def probability(self) -> Array:
        """The oracle's, that the pixel's class is right."""
        return self._scaled(self._probability, cv2.INTER_NEAREST_EXACT)

    @cached_property
    def unfamiliar(self) -> Array:
        """Like `unfamiliarity`, for each region."""
        return self._scaled(self._unfamiliar, cv2.INTER_LINEAR)

    def _scaled(self, coarse: Array, method: int) -> Array:
        return np.asarray(cv2.resize(coarse, self.mask.shape[::-1], interpolation=method))
