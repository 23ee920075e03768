"""Reads a window's sums as F1, precision and recall, each with a 90% interval."""

import math
from typing import NamedTuple

from sightcheck.kernels.box_counts import BLIND_FRAMES, BOX_PAIRS, OBJECT_PAIRS, BoxTables
from sightcheck.kernels.window import OUT_OF_RANGE
from sightcheck.runtime.common.wilson import NORMAL_90
from sightcheck.runtime.stats.interval import EXTRAPOLATED_SHARE, Estimate
from sightcheck.runtime.stats.window import WindowSums

F1, PRECISION, RECALL = range(3)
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


def doubt_of(value: float) -> float:
    """How far a figure can be off in a way that more frames would not average out."""
    return value * (1 - value) + 0.02


def estimate_boxes(sums: WindowSums, tables: BoxTables, label: int | None = None) -> BoxEstimates:
    """Of all classes, or of one."""
    all_predicted, all_right, all_missed = whole = sums.by_class.sum(0).tolist()
    predicted, right, missed = whole if label is None else sums.by_class[label].tolist()
    if not predicted and missed < max(LEAST_MISSED, LEAST_MISSED_A_FRAME * sums.frames):
        return BoxEstimates(None, None, None)
    further, beyond = sums.further.tolist(), float(sums.means[OUT_OF_RANGE])
    boxes = _independent(predicted, all_predicted, further[BOX_PAIRS])
    objects = _independent(right + missed, all_right + all_missed, further[OBJECT_PAIRS])
    is_blind, estimates = further[BLIND_FRAMES] > MOST * sums.frames, []
    for figure, value in enumerate(ratios_of(predicted, right, missed)):
        count = boxes if figure == PRECISION else objects
        variance, step = value * (1 - value), 0.5 / count
        sampling = 0.5 * variance / count
        others = 0.5 * variance / tables.observations + tables.bias_variance[figure] * doubt_of(value)
        reach = math.hypot(NORMAL_90 * math.sqrt(sampling + others), step)
        low, high, margin = max(0.0, value - reach), min(1.0, value + reach), NORMAL_90 * math.sqrt(sampling) + step
        estimates.append(Estimate(value, low, high, margin, beyond > EXTRAPOLATED_SHARE, is_blind))
    return BoxEstimates(estimates[F1], estimates[PRECISION] if predicted else None, estimates[RECALL])


def _independent(count: float, whole: float, pairs: float) -> float:
    """How many independent observations are as steady as a count, which is part of a whole with so many pairs."""
    return max(1.0, count * whole / max(pairs, whole, 1e-9))
