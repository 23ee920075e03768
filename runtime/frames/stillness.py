"""Whether a live frame may take the model's last answer. In doubt it may not.

The model's own input is compared with the last one that was inferred, so that slow changes add up. That is done for
each colour and at several scales: a small object shows in single pixels, and a dim one in the means of many. At every
scale, the greatest change must pass for noise beside the rest of the picture, and beside the camera's recent changes.
"""

import math
from collections.abc import Iterator

import cv2
import numpy as np

from sightcheck.kernels.arrays import Array
from sightcheck.runtime.frames.frame import Frame
from sightcheck.runtime.frames.images import Image

LONGEST_SECONDS = 1.0
MOST_NOISE = 32.0, 16.0, 9.0, 5.0, 3.0, 2.0
"""Levels, for the picture and each halving of it. A greater change is never taken for noise."""
FULL_CONTRAST = 24.0
"""Where a picture's levels spread less, as at night, so do its objects', and those limits shrink in proportion."""
PEAK_TO_MEAN, PATCHY_NOISE = 5.0, (20.0, 6.25, 3.9, 2.4, 1.5, 0.95)
"""A sensor's noise is everywhere, and peaks at so many times its mean. An encoder adds its own to single blocks."""
REMEMBERED, OUTLIERS, MARGIN = 64, 6, 1.25
"""A camera's usual noise is the greatest of so many recent changes, apart from a few, such as key frames make."""


class Stillness:
    """One camera's, on one model."""

    def __init__(self) -> None:
        self._inferred = self._inferred_half = np.zeros(0, np.uint8)
        self._time, self._contrast = -math.inf, 0.0
        self._circumstances: object = None
        self._peaks, self._seen = np.zeros((REMEMBERED, len(MOST_NOISE))), 0

    def is_still(self, picture: Image, frame: Frame, shape: tuple[int, ...]) -> bool:
        """`picture` is what the model would see of a frame of this shape. Unless it is still, it must be inferred."""
        half, circumstances = _halved(picture), (shape, frame.tags)
        is_comparable = circumstances == self._circumstances and not frame.triggered
        if is_comparable and self._is_noise(picture, half) and 0 <= frame.time - self._time < LONGEST_SECONDS:
            return True
        self._inferred, self._inferred_half = picture.copy(), half
        self._time, self._circumstances = frame.time, circumstances
        self._contrast = min(1.0, float(cv2.meanStdDev(half)[1].max()) / FULL_CONTRAST)
        return False

    def _is_noise(self, picture: Image, half: Image) -> bool:
        peaks, is_even = [], True
        for (peak, mean), most, patchy in zip(self._changes(picture, half), MOST_NOISE, PATCHY_NOISE, strict=True):
            if peak > self._contrast * most:
                return False
            peaks.append(peak)
            is_even &= peak <= patchy + PEAK_TO_MEAN * mean
        usual = np.sort(self._peaks, axis=0)[-1 - OUTLIERS]
        self._peaks[self._seen % REMEMBERED], self._seen = peaks, self._seen + 1
        return is_even and bool((peaks <= MARGIN * usual).all())

    def _changes(self, picture: Image, half: Image) -> Iterator[tuple[float, float]]:
        """The greatest and the mean change at each scale, the finest first."""
        yield _peak_and_mean(cv2.absdiff(picture, self._inferred))
        yield _peak_and_mean(difference := cv2.subtract(half, self._inferred_half, dtype=cv2.CV_32F))
        for _ in MOST_NOISE[2:]:
            yield _peak_and_mean(difference := _halved(difference))


def _peak_and_mean(difference: Array) -> tuple[float, float]:
    return cv2.norm(difference, cv2.NORM_INF), cv2.norm(difference, cv2.NORM_L1) / difference.size


def _halved(picture: Array) -> Array:
    """Its means overlap, so that an object counts the same wherever it lies."""
    return np.asarray(cv2.pyrDown(picture))
