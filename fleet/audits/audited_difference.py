"""A candidate against the running model: the oracles' difference, corrected by the audits of disputed frames."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from sightcheck.fleet.audits.arrays import Array
from sightcheck.fleet.audits.box_verdicts import count_boxes
from sightcheck.fleet.audits.questions import CANNOT_TELL
from sightcheck.runtime.common.wilson import NORMAL_90
from sightcheck.runtime.messages.audit_sample import AT_POINTS, WHOLE_IMAGE, WITH_BOXES
from sightcheck.runtime.messages.contrast import Contrast

UNSETTLED = [math.nan] * 4
SWING = 2
"""From a disputed answer that the candidate wins to one that it loses."""


class DisputeAudits(NamedTuple):
    """The disputed frames that a labeller has seen."""

    chance: Array
    """[frames]: the chance of being drawn, and then seen."""
    expected: Array
    """[frames, 5]: the oracles' `Contrast`."""
    seen: Array
    """[frames, 4]: its first four sums by the labels. NaN if those are not settled."""


def correct_difference(audits: DisputeAudits, whole: Contrast, unseen: float = 0) -> tuple[float, float, float] | None:
    """The estimate and its 90% interval. None without a settled frame.

    `whole` covers all the compared frames. `unseen` is how much of its `differing` had no chance of an answer.
    """
    sizes, settled = audits.expected[:, 4] / audits.chance, ~np.isnan(audits.seen[:, 0])
    if not (whole.answers and (known := sizes[settled].sum()) > 0):
        return None
    stake, shares = whole.differing / whole.answers, sizes[settled] / known
    errors = ((audits.seen - audits.expected[:, :4]) @ whole.slopes / audits.chance)[settled] * whole.differing / known
    estimate, count = whole.difference + errors.sum(), 1 / (shares @ shares)
    variance = np.sum((errors - shares * errors.sum()) ** 2) * count / max(count - 1, 1)
    # Audits that all went one way show no variance, so one that goes the other way is imagined.
    reach = NORMAL_90 * math.sqrt(variance + (SWING * stake / count) ** 2)
    # Either model may have won all the frames on which the audits are silent.
    silent = 1 - known / (sizes.sum() + unseen)
    low, high = ((1 - silent) * (estimate + side * reach) + silent * side * stake for side in (-1, 1))
    limit = min(1.0, max(stake, abs(whole.difference)))
    estimate, low, high = np.clip([estimate, min(low, estimate), max(high, estimate)], -limit, limit).tolist()
    return estimate, low, high


def _classes_seen(sample: Any) -> list[float]:
    """A point at which the two agree moves both sums alike, and so needs no label."""
    points = zip(sample.labels, sample.predictions, sample.answer["predictions"], strict=True)
    disputed = [(label, old, new) for label, old, new in points if old != new]
    if any(label is None for label, _, _ in disputed):
        return UNSETTLED
    old, new = (sum(point[0] == point[side] for point in disputed) / len(sample.labels) for side in (1, 2))
    return [old, 1, new, 1]


def _boxes_seen(sample: Any) -> list[float]:
    if sample.labels == CANNOT_TELL:
        return UNSETTLED
    counts = (count_boxes(boxes, sample.labels) for boxes in (sample.boxes, sample.answer["boxes"]))
    return [each for right, found, missed in counts for each in (2 * right, right + found + missed)]


SEEN: dict[str, Callable[[Any], list[float]]] = {
    WHOLE_IMAGE: _classes_seen,
    AT_POINTS: _classes_seen,
    WITH_BOXES: _boxes_seen,
}
"""For each kind of question, a row of `DisputeAudits.seen` from a sample's row and its `contrasts` row."""
