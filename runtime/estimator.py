"""Reads a window's sums as an accuracy estimate with a 90% interval."""

import math
from typing import NamedTuple

import numpy as np

from sightcheck.kernels.compiler import Array
from sightcheck.kernels.window import BROKEN, DOUBT, OUTSIDE, PROBABILITY, RESIDUAL, UNEASE
from sightcheck.runtime.shift import Reference, mix_change, shift_size
from sightcheck.runtime.wilson import NORMAL_90
from sightcheck.runtime.window import Summary

EXTRAPOLATED_SHARE = 0.1
"""With more of its frames beyond anything that export saw, a window is called extrapolated."""
PRECISION_SCENES = 10
PRESENT_SHARE = 0.002
"""A class that is never predicted counts as present, with an IoU of 0, once this share of pixels is expected of it."""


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


def bias_terms(doubt: float, unease: float, shift: float, mix: float) -> Array:
    """Signs, from a window's means, that its estimate is off in a way that more frames would not average out."""
    return np.array([doubt**2, unease**2, doubt * shift / (shift + 30), doubt**2 * mix])


def estimate_accuracy(summary: Summary, model: ErrorModel, reference: Reference, unexplained: bool) -> Estimate:
    """`unexplained` says that the window has shifted, and that nothing in the pictures' looks tells why."""
    value, doubt, unease, outside = summary.means[[PROBABILITY, DOUBT, UNEASE, OUTSIDE]].tolist()
    shift = shift_size(summary.means[RESIDUAL:BROKEN], summary.effective_frames)
    mix = mix_change(summary.class_shares, reference, summary.effective_frames / model.scatter)
    bias = bias_terms(doubt, unease, shift, mix) @ model.weights
    sampling = model.scatter * doubt / summary.effective_frames
    calibration = model.scatter * (doubt + 2 / reference.images) / reference.images + model.unchecked_variance
    # The truth moves in steps of one scene. Of a frame beyond export's experience, nothing is known.
    step = 0.5 * model.scatter / summary.effective_frames
    reach = math.hypot(NORMAL_90 * math.sqrt(sampling + calibration + bias), step)
    # Changed looks with a changed class mix may be a new site, or one class swallowing the others. Nothing tells which.
    suspicion = 3 if unexplained else 1
    # That is a danger only as far as a frame is one answer.
    collapse = model.scatter * value * min(suspicion * mix, 1) * shift / (shift + 10 / suspicion)
    return Estimate(
        value=value,
        low=max(0.0, value - max(reach, outside, collapse)),
        high=min(1.0, value + max(reach, outside)),
        sampling_margin=NORMAL_90 * math.sqrt(sampling) + step,
        extrapolated=outside > EXTRAPOLATED_SHARE,
    )


def estimate_precision(summary: Summary, model: ErrorModel) -> dict[int, float]:
    """By class, for those predicted in enough distinct frames."""
    frames, right, _ = summary.by_class.T
    often = np.flatnonzero(frames * summary.effective_frames / summary.frames >= PRECISION_SCENES * model.scatter)
    return dict(zip(often.tolist(), (right[often] / frames[often]).tolist(), strict=True))


def estimate_iou(summary: Summary, accuracy: float) -> dict[int, float]:
    """By class, with the expected errors scaled so that the window has this accuracy."""
    predicted, right, missed = summary.by_class.T / summary.frames
    present, expected = np.flatnonzero((predicted > 0) | (missed > PRESENT_SHARE)), right.sum()
    if accuracy < expected:  # further errors fall on what was right, and are missed like the others
        hits = right * accuracy / expected
    else:
        hits = predicted - (predicted - right) * (1 - accuracy) / (1 - expected + 1e-12)
    unions = predicted + missed * (1 - accuracy) / (missed.sum() + 1e-12)
    return dict(zip(present.tolist(), (hits[present] / (unions[present] + 1e-12)).clip(0, 1).tolist(), strict=True))
