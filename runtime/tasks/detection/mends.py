"""Ways to mend a spoilt picture without knowing its fault. A detector that then finds more was missing it before."""

from collections.abc import Callable
from functools import partial

import cv2
import numpy as np

from sightcheck.runtime.frames.images import Image

BLUR, COARSE_BLUR, MEDIAN = 1 / 300, 1 / 130, 1 / 130
"""As shares of the picture's longer side: the Gaussians' spreads, and the median's width."""
MOST_GAIN, MID_GREY = 10.0, 115.0


def _smoothed(picture: Image, spread: float = BLUR) -> Image:
    """Against grain, stripes and blocks."""
    return np.asarray(cv2.GaussianBlur(picture, (0, 0), spread * max(picture.shape)))


def _greyed(picture: Image) -> Image:
    """Against false colours too."""
    return np.dstack([_smoothed(np.asarray(cv2.cvtColor(picture, cv2.COLOR_BGR2GRAY)))] * 3)


def _despeckled(picture: Image) -> Image:
    """Against specks and thin lines."""
    return np.asarray(cv2.medianBlur(picture, int(MEDIAN * max(picture.shape)) | 1))


MENDS: tuple[Callable[[Image], Image], ...] = _smoothed, _greyed, partial(_smoothed, spread=COARSE_BLUR), _despeckled


def mend(picture: Image, kind: int, usual_contrast: float) -> Image:
    """A dull picture is also given the usual contrast, and no more: beyond it, some models take stains for objects."""
    mended = MENDS[kind](picture)
    levels = mended[::4, ::4].mean(2)
    gain = min(max(255 * usual_contrast / (levels.std() + 1), 1), MOST_GAIN)
    stretched = (np.arange(256) - levels.mean()) * gain + MID_GREY
    return np.asarray(cv2.LUT(mended, stretched.clip(0, 255).astype(np.uint8)))
