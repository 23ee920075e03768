"""ICOS (Guerriero, Pietrantuono and Russo): the accuracy is the share of frames that break no invariant."""

from typing import NamedTuple

import numpy as np

from sightcheck.kernels.arrays import Array
from sightcheck.kernels.forest import Forest, forest_claims
from sightcheck.kernels.invariants import NO_CLASS
from sightcheck.runtime.methods.base import MethodInputs
from sightcheck.runtime.methods.calibrators import softmax
from sightcheck.runtime.stats.window import WindowSums


class Icos(NamedTuple):
    rules: Forest
    """One tree, whose nearly pure leaves are the training-data invariants."""
    on_pixels: bool
    """Otherwise the tree reads the taps."""
    judges: Forest
    """From the softmax vector to 1 for a wrong prediction."""

    def violations(self, images: Array, logits: Array, taps: Array, forbidden: Array) -> Array:
        """[frames, 3]: input data, training data, algorithm."""
        claim = _claims(self.rules, images.reshape(len(images), -1) if self.on_pixels else taps)[:, 0]
        contradicted = (claim != NO_CLASS) & (claim != logits.argmax(1))
        return np.column_stack([forbidden, contradicted, _claims(self.judges, softmax(logits)).mean(1) > 0.5])

    def scores(self, inputs: MethodInputs) -> Array:
        """Whether the frame passed, then its violations."""
        violations = self.violations(inputs.images, inputs.logits, inputs.taps, inputs.forbidden)
        return np.column_stack([~violations.any(1), violations])

    def read(self, means: Array, summary: WindowSums) -> float:
        return float(means[0])


def _claims(forest: Forest, features: Array) -> Array:
    claims = np.empty((len(features), len(forest.starts) - 1), np.int32)
    forest_claims(forest, np.ascontiguousarray(features, np.float32), claims)
    return claims
