"""Reads a window's sums as F1, precision and recall, each with a 90% interval."""

import math
from typing import NamedTuple

from sightcheck.kernels.box_counts import BLIND_FRAMES, BOX_PAIRS, DAMAGE, OBJECT_PAIRS, BoxTables
from sightcheck.kernels.hand_off import EXTRAPOLATED_SHARE
from sightcheck.kernels.window import ONE, OUT_OF_RANGE
from sightcheck.runtime.common.wilson import NORMAL_90
from sightcheck.runtime.stats.interval import Estimate
from sightcheck.runtime.stats.window import WindowSums

F1, PRECISION, RECALL = range(3)
SCATTER = 0.45, 0.5, 1.0
"""For each figure, the variance that one object brings to its error, where that of one right or wrong answer is 1."""
MOST_KNOWN = 330
"""No camera is so like the calibration images that they count as more objects than this."""
WHEN_UNFAMILIAR = 0.5
"""A shift without a known cause widens an interval as this much damage does."""
LEAST_MISSED, LEAST_MISSED_A_FRAME = 3.0, 0.1
"""Without a reported box, fewer expected misses are what the clutter of an empty scene gives."""
MOST = 0.5


class BoxEstimates(NamedTuple):
    """A figure with nothing to tell by is None."""

    f1: Estimate | None
    precision: Estimate | None
    recall: Estimate | None


def ratios_of(predicted: float, right: float, missed: float) -> tuple[float, float, float]:
    return 2 * right / (predicted + right + missed or 1), right / (predicted or 1), right / (right + missed or 1)


def spread_of(value: float) -> float:
    """The variance of one right or wrong answer, which no estimate of 0 or 1 makes vanish."""
    return value * (1 - value) + 0.01


def estimate_boxes(sums: WindowSums, tables: BoxTables, is_unfamiliar: bool, label: int | None = None) -> BoxEstimates:
    """Of all classes, or of one."""
    all_predicted, all_right, all_missed = whole = sums.by_class.sum(0).tolist()
    predicted, right, missed = whole if label is None else sums.by_class[label].tolist()
    if not predicted and missed < max(LEAST_MISSED, LEAST_MISSED_A_FRAME * sums.frames):
        return BoxEstimates(None, None, None)
    further, beyond = sums.further.tolist(), float(sums.products[ONE, OUT_OF_RANGE]) / sums.frames
    damage, is_blind = further[DAMAGE] / sums.frames, further[BLIND_FRAMES] > MOST * sums.frames
    boxes = _independent(predicted, all_predicted, further[BOX_PAIRS])
    # In a sound picture, the misses that faint boxes suggest may all be clutter.
    objects = _independent(right + damage * missed, all_right + all_missed, further[OBJECT_PAIRS])
    share = 1 if label is None else tables.usual.objects[label] / tables.usual.objects.sum()
    known = 1 / (1 + share * tables.distinct_objects) + 1 / MOST_KNOWN
    extrapolation, estimates = max(damage, beyond, WHEN_UNFAMILIAR * is_unfamiliar), []
    for figure, value in enumerate(ratios_of(predicted, right, missed)):
        count = boxes if figure == PRECISION else objects
        sampling, step = spread_of(value) * SCATTER[figure] / count, count**-1.5  # one object leaves everything open
        bias = spread_of(value) * (2 * SCATTER[figure] * known + tables.bias_variance[figure] * extrapolation)
        reach = math.hypot(NORMAL_90 * math.sqrt(sampling + bias), step)
        low, high, margin = max(0.0, value - reach), min(1.0, value + reach), NORMAL_90 * math.sqrt(sampling) + step
        estimates.append(Estimate(value, low, high, margin, beyond > EXTRAPOLATED_SHARE, is_blind, is_unfamiliar))
    return BoxEstimates(estimates[F1], estimates[PRECISION] if predicted else None, estimates[RECALL])


def _independent(count: float, whole: float, pairs: float) -> float:
    """How many independent observations are as steady as a count, which is part of a whole with so many pairs."""
    return max(1.0, count * whole / max(pairs, whole, 1e-9))
