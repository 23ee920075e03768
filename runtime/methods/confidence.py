"""The estimators that read nothing but the temperature-scaled confidence."""

from typing import NamedTuple

import numpy as np

from sightcheck.kernels.arrays import Array
from sightcheck.runtime.methods.base import MethodInputs
from sightcheck.runtime.stats.window import WindowSums


class MeanConfidence(NamedTuple):
    """Average confidence, or with an offset, the difference of confidences (DoC; Guillory et al., 2021)."""

    offset: float

    def scores(self, inputs: MethodInputs) -> Array:
        return inputs.confidence[:, None]

    def read(self, means: Array, summary: WindowSums) -> float:
        return float(np.clip(means[0] + self.offset, 0, 1))


class ThresholdedConfidence(NamedTuple):
    """ATC (Garg et al., 2022)."""

    threshold: float

    def scores(self, inputs: MethodInputs) -> Array:
        return inputs.confidence[:, None] >= self.threshold

    def read(self, means: Array, summary: WindowSums) -> float:
        return float(means[0])
