"""Estimators: each scores every frame, and reads a window's means of those scores as an accuracy."""

import math
from typing import NamedTuple, Protocol

import numpy as np

from sightcheck.kernels.arrays import Array
from sightcheck.runtime.common.wilson import NORMAL_90
from sightcheck.runtime.stats.interval import Estimate
from sightcheck.runtime.stats.window import WindowSums


class MethodInputs(NamedTuple):
    """One row a frame, and no label."""

    images: Array
    logits: Array
    taps: Array
    prediction: Array
    confidence: Array
    """Scaled by the temperature."""
    forbidden: Array
    """Whether the frame's tags rule the prediction out."""
    opinions: Array
    """The companion models' predictions, a column each."""


class Estimator(Protocol):
    def scores(self, inputs: MethodInputs) -> Array:
        """[frames, columns]."""

    def read(self, means: Array, summary: WindowSums) -> float: ...


class Margins(NamedTuple):
    """How far the truth lay from an estimator's figure, on nine in ten sample sets that it was not fitted on."""

    estimates: Array
    below: Array
    above: Array
    set_frames: int

    def around(self, value: float, effective_frames: float, default: Estimate) -> tuple[float, float]:
        luck = NORMAL_90 * 0.5 * math.sqrt(max(0, 1 / effective_frames - 1 / self.set_frames))
        below, above = (math.hypot(np.interp(value, self.estimates, side), luck) for side in (self.below, self.above))
        low, high = value - below, value + above
        # Neither method notices a covered lens or a scene that export never saw. The default's dissent must show.
        if default.extrapolated or not low <= default.value <= high:
            low, high = min(low, default.low), max(high, default.high)
        return max(0.0, low), min(1.0, high)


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
