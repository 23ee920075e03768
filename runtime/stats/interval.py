"""Reads a window's sums as an accuracy estimate with a 90% interval."""

import math
from typing import NamedTuple

import numpy as np

from sightcheck.kernels.arrays import Array
from sightcheck.kernels.hand_off import EXTRAPOLATED_SHARE, strangers
from sightcheck.kernels.window import BROKEN, CONFIDENCE_GAP, OUT_OF_RANGE, PROBABILITY, RESIDUAL, VARIANCE
from sightcheck.runtime.common.wilson import NORMAL_90
from sightcheck.runtime.messages.report import Cause
from sightcheck.runtime.stats.shift import Reference, mix_change, shift_size
from sightcheck.runtime.stats.window import WindowSums

MOST_HIDDEN = 0.3
"""How much accuracy objects of unknown classes may take beyond what the judge sees."""
SHARED_LUCK = 0.25
"""The share of a scene's variance that it has in common with the others of its track."""
PRECISION_SCENES = 10


class ErrorModel(NamedTuple):
    """What export learnt of the estimate's own error."""

    weights: Array
    """The variance that each of `bias_terms` adds. Bundles before format 3 lack the last."""
    unchecked_variance: float
    """Above zero when the calibration images held too few errors to learn from."""
    scatter: float = 1.0
    """The variance of a frame's truth about its probability, where that of one right or wrong answer is 1."""
    usual_probability: Array = np.zeros(0)
    """[classes]: the mean probability of each prediction on the calibration images, if hidden errors are feared."""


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
    gap = confidence_gap**2
    return np.array([variance**2, gap, variance * shift / (shift + 30), variance**2 * mix, variance * gap])


def estimate_accuracy(summary: WindowSums, model: ErrorModel, reference: Reference, cause: Cause | None) -> Estimate:
    value, variance, confidence_gap, out_of_range = summary.means[
        [PROBABILITY, VARIANCE, CONFIDENCE_GAP, OUT_OF_RANGE]
    ].tolist()
    shift = shift_size(summary.means[RESIDUAL:BROKEN], summary.effective_tracks)
    mix = mix_change(summary.class_shares, reference, summary.effective_tracks / model.scatter)
    bias = bias_terms(variance, confidence_gap, shift, mix)[: len(model.weights)] @ model.weights
    luck = (1 - SHARED_LUCK) / summary.effective_frames + SHARED_LUCK / summary.effective_tracks
    sampling = model.scatter * variance * luck
    calibration = model.scatter * (variance + 2 / reference.images) / reference.images + model.unchecked_variance
    # The truth moves in steps of one scene. Of a frame beyond export's experience, nothing is known.
    step = 0.5 * model.scatter / summary.effective_frames
    reach = math.hypot(NORMAL_90 * math.sqrt(sampling + calibration + bias), step)
    # A shift with a changed class mix may be a new site, or one class swallowing the others. Nothing tells which.
    suspicion = 3 if cause == "unfamiliar" else 1
    # That is a danger only as far as a frame is one answer.
    collapse = model.scatter * value * min(suspicion * mix, 1) * shift / (shift + 10 / suspicion)
    hidden = 0.0
    if len(model.usual_probability) and cause in (None, "class mix", "unfamiliar"):  # any other explains the doubt
        drop = summary.class_shares @ model.usual_probability - value
        chance = max(0.0, value * (1 - value) - variance) * (1 / summary.effective_tracks + 1 / reference.images)
        hidden = MOST_HIDDEN * strangers(drop - NORMAL_90 * math.sqrt(chance), shift)
    return Estimate(
        value=value,
        low=max(0.0, value - max(reach + hidden, out_of_range, collapse)),
        high=min(1.0, value + max(reach, out_of_range)),
        sampling_margin=NORMAL_90 * math.sqrt(sampling) + step,
        extrapolated=out_of_range > EXTRAPOLATED_SHARE,
    )


def estimate_precision(summary: WindowSums, model: ErrorModel) -> dict[int, float]:
    """By class, for those predicted in enough distinct frames."""
    frames, right, _ = summary.by_class.T
    often = np.flatnonzero(frames * summary.effective_frames / summary.frames >= PRECISION_SCENES * model.scatter)
    return dict(zip(often.tolist(), (right[often] / frames[often]).tolist(), strict=True))
