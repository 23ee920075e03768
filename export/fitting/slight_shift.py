"""Measures the shift that is no news.

One fixed camera's images vary so little that, beside them, even another decoder's rounding would be a shift.
"""

from collections.abc import Callable, Sequence

import numpy as np

from sightcheck.export.dataset import even_rows
from sightcheck.export.fitting.features import features_of
from sightcheck.kernels.arrays import Array
from sightcheck.kernels.scenes import FeatureScaler
from sightcheck.kernels.window import Axes
from sightcheck.runtime.backends.base import Backend
from sightcheck.runtime.backends.batch import infer_all
from sightcheck.runtime.frames.frame import Frame
from sightcheck.runtime.frames.images import Image
from sightcheck.runtime.stats.shift import LEAST_SHIFT

IMAGES, GAIN = 24, 0.93


def least_shift(images: Sequence[Image] | Array, residuals_of: Callable[[list[Image]], Array], axes: Axes) -> float:
    """The `shift_size` of slightly less light, unless that is under the usual least."""
    usual = [images[row] for row in even_rows(len(images), IMAGES)]
    dimmed = [(GAIN * image).round().astype(np.uint8) for image in usual]
    move = axes.shift @ (residuals_of(dimmed).mean(0) - residuals_of(usual).mean(0))
    return max(LEAST_SHIFT, float(move @ move))


def infer_features(backend: Backend, scaler: FeatureScaler, images: list[Image]) -> Array:
    """[images, taps]. While an image keeps its prediction, its features move as its residual does."""
    batches = infer_all(backend, (Frame(image, 0, "") for image in images))
    return features_of(np.concatenate([batch.outputs.taps.copy() for batch in batches]), scaler)
