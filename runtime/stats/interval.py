"""Reads a window's sums as an accuracy estimate with a 90% interval."""

import math
from typing import NamedTuple

import numpy as np

from sightcheck.kernels.arrays import Array
from sightcheck.kernels.window import BROKEN, CONFIDENCE_GAP, OUT_OF_RANGE, PROBABILITY, RESIDUAL, VARIANCE
from sightcheck.runtime.common.wilson import NORMAL_90
from sightcheck.runtime.stats.shift import Reference, mix_change, shift_size
from sightcheck.runtime.stats.window import WindowSums

EXTRAPOLATED_SHARE = 0.1
"""With more of its frames beyond anything that export saw, a window is called extrapolated."""
PRECISION_SCENES = 10


class ErrorModel(NamedTuple):
    """What export learnt of the estimate's own error."""

    weights: Array
    """The variance that each of `bias_terms` adds."""
    unchecked_variance: float
    """Above zero when the calibration images held too few errors to learn from."""
    scatter: float = 1.0
    """The variance of a frame's truth about its probability, where that of one right or wrong answer is 1."""


class Estimate(NamedTuple):
    value: float
    low: float
    high: float
    sampling_margin: float
    """The part of the half-width that comes from having only so many distinct frames."""
    extrapolated: bool
    blind: bool = False
    """The model can make nothing of most of the frames."""
    unfamiliar: bool = False
    """The interval is wider for a shift without a known cause, as those of the task's other figures must be."""


def bias_terms(variance: float, confidence_gap: float, shift: float, mix: float) -> Array:
    """Signs, from a window's means, that its estimate is off in a way that more frames would not average out."""
    return np.array([variance**2, confidence_gap**2, variance * shift / (shift + 30), variance**2 * mix])


def estimate_accuracy(summary: WindowSums, model: ErrorModel, reference: Reference, unexplained: bool) -> Estimate:
    """`unexplained` says that the window has shifted, and that nothing in the image statistics tells why."""
    value, variance, confidence_gap, out_of_range = summary.means[
        [PROBABILITY, VARIANCE, CONFIDENCE_GAP, OUT_OF_RANGE]
    ].tolist()
    shift = shift_size(summary.means[RESIDUAL:BROKEN], summary.effective_frames)
    mix = mix_change(summary.class_shares, reference, summary.effective_frames / model.scatter)
    bias = bias_terms(variance, confidence_gap, shift, mix) @ model.weights
    sampling = model.scatter * variance / summary.effective_frames
    calibration = model.scatter * (variance + 2 / reference.images) / reference.images + model.unchecked_variance
    # The truth moves in steps of one scene. Of a frame beyond export's experience, nothing is known.
    step = 0.5 * model.scatter / summary.effective_frames
    reach = math.hypot(NORMAL_90 * math.sqrt(sampling + calibration + bias), step)
    # A shift with a changed class mix may be a new site, or one class swallowing the others. Nothing tells which.
    suspicion = 3 if unexplained else 1
    # That is a danger only as far as a frame is one answer.
    collapse = model.scatter * value * min(suspicion * mix, 1) * shift / (shift + 10 / suspicion)
    return Estimate(
        value=value,
        low=max(0.0, value - max(reach, out_of_range, collapse)),
        high=min(1.0, value + max(reach, out_of_range)),
        sampling_margin=NORMAL_90 * math.sqrt(sampling) + step,
        extrapolated=out_of_range > EXTRAPOLATED_SHARE,
    )


def estimate_precision(summary: WindowSums, model: ErrorModel) -> dict[int, float]:
    """By class, for those predicted in enough distinct frames."""
    frames, right, _ = summary.by_class.T
    often = np.flatnonzero(frames * summary.effective_frames / summary.frames >= PRECISION_SCENES * model.scatter)
    return dict(zip(often.tolist(), (right[often] / frames[often]).tolist(), strict=True))
