"""The estimators that read nothing but the temperature-scaled confidence."""

from typing import NamedTuple

import numpy as np

from sightcheck.kernels.compiler import Array
from sightcheck.runtime.methods.seam import Seen
from sightcheck.runtime.window import Summary


class MeanConfidence(NamedTuple):
    """Average confidence, or with an offset, the difference of confidences (DoC; Guillory et al., 2021)."""

    offset: float

    def scores(self, seen: Seen) -> Array:
        return seen.confidence[:, None]

    def read(self, means: Array, summary: Summary) -> float:
        return float(np.clip(means[0] + self.offset, 0, 1))


class ThresholdedConfidence(NamedTuple):
    """ATC (Garg et al., 2022)."""

    threshold: float

    def scores(self, seen: Seen) -> Array:
        return seen.confidence[:, None] >= self.threshold

    def read(self, means: Array, summary: Summary) -> float:
        return float(means[0])
