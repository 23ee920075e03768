"""What users get of one segmented frame."""

import random
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import cv2
import numpy as np

from sightcheck.kernels.arrays import Array
from sightcheck.runtime.frames.images import Image, as_bgr
from sightcheck.runtime.messages.audit_sample import POINTS
from sightcheck.runtime.messages.contrast import Contrast
from sightcheck.runtime.tasks.detail import Contrasted, Detail, Guess, Points, only_one_right
from sightcheck.runtime.tasks.segmentation.draw_masks import draw_overlay

OTHER_CLASS = 255
"""In a renumbered mask, a class that the other model lacks."""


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

    def audit_question(self, class_index: int | None, points: Points | None = None) -> dict[str, Any]:
        """The points are drawn evenly, so that where they lie says nothing about the mask."""
        (height, width), points = self.mask.shape, points or [(random.random(), random.random()) for _ in range(POINTS)]
        classes = [int(self.mask[int(down * height), int(across * width)]) for across, down in points]
        return {"points": points, "predictions": [None if index == OTHER_CLASS else index for index in classes]}

    def renumbered(self, numbers: Array, like: Any) -> "PixelMaps":
        return replace(self, mask=np.where(numbers < 0, OTHER_CLASS, numbers).astype(np.uint8).take(self.mask))

    def contrast(self, detail: "PixelMaps", old: Guess, new: Guess, scene: int) -> Contrasted:
        """The frame is one answer, shared out among its pixels."""
        differs = self.mask != self._scaled(detail.mask, cv2.INTER_NEAREST_EXACT)
        chances = [self._scaled(each._probability, cv2.INTER_NEAREST_EXACT) for each in (self, detail)]
        shared = float(np.sum(chances[0] + chances[1], where=~differs, dtype=float)) / 2
        old_right, new_right, variance = only_one_right(*(each[differs].astype(float).clip(0, 1) for each in chances))
        old_share, new_share = ((shared + float(right.sum())) / differs.size for right in (old_right, new_right))
        luck: dict[Any, float] = {scene: float(np.sqrt(variance).sum()) / differs.size}
        return Contrast(old_share, 1, new_share, 1, float(differs.mean())), luck

    def overlay(self, image: Image) -> Image:
        """A copy of the frame with classes tinted, doubted pixels red and unfamiliar regions outlined in yellow.

        Both have the channel order that the monitor takes.
        """
        picture = draw_overlay(as_bgr(image, self._rgb), self.mask, self._probability, self._unfamiliar)
        return np.asarray(cv2.cvtColor(picture, cv2.COLOR_BGR2RGB)) if self._rgb else picture

    def _scaled(self, coarse: Array, method: int) -> Array:
        return np.asarray(cv2.resize(coarse, self.mask.shape[::-1], interpolation=method))
