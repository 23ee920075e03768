"""Measures the shift that is no news.

One fixed camera's images vary so little that, beside them, even another decoder's rounding would be a shift.
"""

from collections.abc import Sequence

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


def least_shift(backend: Backend, images: Sequence[Image], scaler: FeatureScaler, axes: Axes) -> float:
    """The `shift_size` of slightly less light, unless that is under the usual least."""
    chosen = [images[row] for row in even_rows(len(images), IMAGES)]

    def mean_features(gain: float) -> Array:
        frames = (Frame((gain * image).round().astype(np.uint8), 0, "") for image in chosen)
        taps = np.concatenate([batch.outputs.taps.copy() for batch in infer_all(backend, frames)])
        return np.asarray(features_of(taps, scaler).mean(0))

    move = axes.shift @ (mean_features(GAIN) - mean_features(1.0))
    return max(LEAST_SHIFT, float(move @ move))
