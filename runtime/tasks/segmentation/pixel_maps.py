"""What users get of one segmented frame."""

import random
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import cv2
import numpy as np

from sightcheck.kernels.arrays import Array
from sightcheck.runtime.frames.images import Image, as_bgr
from sightcheck.runtime.messages.audit_sample import POINTS
from sightcheck.runtime.tasks.detail import Detail
from sightcheck.runtime.tasks.segmentation.draw_masks import draw_overlay


@dataclass(frozen=True, eq=False)
class PixelMaps(Detail):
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

    def line_fields(self) -> dict[str, Any]:
        return {"unfamiliarity": round(self.unfamiliarity, 4)}

    def audit_question(self, class_index: int | None) -> dict[str, Any]:
        """The points are drawn evenly, so that where they lie says nothing about the mask."""
        (height, width), points = self.mask.shape, [(random.random(), random.random()) for _ in range(POINTS)]
        classes = [int(self.mask[int(down * height), int(across * width)]) for across, down in points]
        return {"points": points, "predictions": classes}

    def overlay(self, image: Image) -> Image:
        """A copy of the frame with classes tinted, doubted pixels red and unfamiliar regions outlined in yellow.

        Both have the channel order that the monitor takes.
        """
        picture = draw_overlay(as_bgr(image, self._rgb), self.mask, self._probability, self._unfamiliar)
        return np.asarray(cv2.cvtColor(picture, cv2.COLOR_BGR2RGB)) if self._rgb else picture

    def _scaled(self, coarse: Array, method: int) -> Array:
        return np.asarray(cv2.resize(coarse, self.mask.shape[::-1], interpolation=method))
