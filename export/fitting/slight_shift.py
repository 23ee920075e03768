"""Measures the shift that is no news.

One fixed camera's images vary so little that, beside them, even another decoder's rounding would be a shift.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from sightcheck.export.dataset import even_rows
from sightcheck.export.fitting.features import features_of
from sightcheck.export.graphs.graph import Conversion, Graph
from sightcheck.kernels.arrays import Array
from sightcheck.kernels.scenes import FeatureScaler
from sightcheck.kernels.window import Axes
from sightcheck.runtime.backends.base import Backend
from sightcheck.runtime.backends.batch import infer_all
from sightcheck.runtime.backends.registry import CPU
from sightcheck.runtime.frames.frame import Frame
from sightcheck.runtime.frames.images import Image
from sightcheck.runtime.stats.shift import LEAST_SHIFT

IMAGES, GAIN = 24, 0.93


def least_shift(
    graph: Graph,
    backend: Backend,
    images: Sequence[Image] | Array,
    residuals_of: Callable[[Backend, list[Image]], Array],
    axes: Axes,
) -> float:
    """The `shift_size` of slightly less light, unless that is under the usual least. `backend` is the graph's.

    A device without bf16 runs such a graph in fp32, and that is no shift either.
    """
    usual = [images[row] for row in even_rows(len(images), IMAGES)]
    changed = [residuals_of(backend, [(GAIN * image).round().astype(np.uint8) for image in usual])]
    if graph.conversion.backend != CPU:
        changed.append(residuals_of(replace(graph, conversion=Conversion()).backend(), usual))
    centre = residuals_of(backend, usual).mean(0)
    moves = [axes.shift @ (residuals.mean(0) - centre) for residuals in changed]
    return max(LEAST_SHIFT, sum(float(move @ move) for move in moves))


def infer_features(scaler: FeatureScaler, backend: Backend, images: list[Image]) -> Array:
    """[images, taps]. While an image keeps its prediction, its features move as its residual does."""
    batches = infer_all(backend, (Frame(image, 0, "") for image in images))
    return features_of(np.concatenate([batch.outputs.taps.copy() for batch in batches]), scaler)
