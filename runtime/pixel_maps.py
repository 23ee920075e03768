"""What users get of one segmented frame."""

from dataclasses import dataclass, field
from functools import cached_property

import cv2
import numpy as np

from sightcheck.kernels.compiler import Array
from sightcheck.runtime.images import Image, as_bgr
from sightcheck.runtime.overlays.picture import draw_overlay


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
    _rgb: bool = field(default=False, repr=False)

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

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in (self.mask, self._confidence, self._probability, self._unfamiliar))

    def overlay(self, image: Image) -> Image:
        """A copy of the frame with classes tinted, doubted pixels red and unfamiliar regions outlined in yellow.

        Both have the channel order that the monitor takes.
        """
        picture = draw_overlay(as_bgr(image, self._rgb), self.mask, self._probability, self._unfamiliar)
        return np.asarray(cv2.cvtColor(picture, cv2.COLOR_BGR2RGB)) if self._rgb else picture

    def _scaled(self, coarse: Array, method: int) -> Array:
        return np.asarray(cv2.resize(coarse, self.mask.shape[::-1], interpolation=method))
