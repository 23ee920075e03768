"""A detector's precision, recall and F1: the oracle's counts over all frames, corrected on the audited ones."""

from typing import NamedTuple

import numpy as np

from sightcheck.fleet.audits.arrays import Array
from sightcheck.runtime.common.wilson import NORMAL_90, wilson

RIGHT, FOUND, MISSED, UNSETTLED = range(4)
FIGURES = {"f1": ((2, 0, 0), (1, 1, 1)), "precision": ((1, 0, 0), (0, 1, 0)), "recall": ((1, 0, 0), (1, 0, 1))}
"""Each one's numerator and denominator, as weights on the boxes that are right, all that are found, and the missed."""
PRIOR_FRAMES = 3
"""Few audits cannot tell a slope from noise, so the oracle's own counts weigh as much as this many frames."""


class BoxAudits(NamedTuple):
    """The frames that a labeller has seen."""

    chance: Array
    """[frames]: the chance of being drawn, and then seen."""
    expected: Array
    """[frames, 3]: the oracle's counts."""
    seen: Array
    """[frames, 4]: the labellers' counts, and how many boxes they disagree on. NaN if nobody could tell."""


class CorrectedRatio(NamedTuple):
    estimate: float
    effective: tuple[float, float]
    """As many plain right-or-wrong audits would be as precise, below the estimate and above it."""
    unknown: float
    """The share on which the audits are silent."""
    unsettled: float
    """The share of boxes on which two labellers disagree. Their errors mostly make a model look worse than it is."""

    def interval(self, z: float = NORMAL_90) -> tuple[float, float]:
        low, high = (wilson(self.estimate, count, z)[side] for side, count in enumerate(self.effective))
        known = 1 - self.unknown
        return max(0, low - self.unsettled / 2) * known, min(1, high + self.unsettled) * known + self.unknown


def ratio(figure: str, counts: Array) -> float:
    numerator, denominator = (float(counts @ weights) for weights in FIGURES[figure])
    return numerator / denominator if denominator > 0 else 0


def correct_boxes(audits: BoxAudits, means: Array, unseen: float = 0) -> dict[str, CorrectedRatio]:
    """`means` [3] are the oracle's counts for a frame, over all the frames, of which `unseen` had no chance.

    A figure is left out until an audited frame has a box or an object that it counts.
    """
    if not (done := ~np.isnan(audits.seen[:, 0])).any():
        return {}
    frames, sizes = 1 / audits.chance, audits.expected[:, [FOUND, MISSED]].sum(1)
    # Labellers give up on crowded frames, which hold more than their share of the objects.
    unknown = 1 - frames[done].sum() / (frames.sum() + unseen)
    unknown = max(unknown, float(frames[~done] @ sizes[~done]) / max(frames @ sizes, 1e-12))
    chance, expected, seen = (column[done] for column in audits)
    weight = frames[done] / frames[done].sum()

    # A regression of the oracle's errors on its counts. `pull` is each frame's part in the corrected mean.
    errors, offset = seen[:, :UNSETTLED] - expected, expected - weight @ expected
    spread = offset.T @ (weight[:, None] * offset)
    inverse = np.linalg.inv(spread + np.diag(np.diag(spread) * PRIOR_FRAMES * (weight @ weight) + 1e-3 * weight.min()))
    pull = weight * (1 + offset @ inverse @ (means - weight @ expected))
    residual = errors - weight @ errors - offset @ inverse @ offset.T @ (weight[:, None] * errors)
    residual /= np.maximum(1 - weight * (1 + np.sum(offset @ inverse * offset, 1)), 0.1)[:, None]  # as if left out
    counts = np.maximum(means + pull @ errors, 0)
    counts[RIGHT] = min(counts[RIGHT], counts[FOUND])

    objects = np.maximum(seen[:, FOUND], seen[:, RIGHT] + seen[:, MISSED])
    company = weight @ objects**2 / max(weight @ objects, 1e-12)  # what hides one object hides those beside it
    unsettled = float(weight @ seen[:, UNSETTLED] / max(weight @ objects, 1e-12))
    corrected = {}
    for figure, (above, below) in FIGURES.items():
        shares, whole = weight * (seen[:, :UNSETTLED] @ below), float(counts @ below)
        if not (shares.any() and whole > 0):
            continue
        estimate = ratio(figure, counts)
        variance = (1 - chance) @ (pull * (residual @ (above - estimate * np.array(below))) / whole) ** 2
        # With no error seen, the variance is 0, so one more frame is imagined. Where most frames are empty, one that
        # hides objects stands for a great many: that opens the interval downwards.
        count = shares.sum() ** 2 / (shares @ shares)
        lower = min(count, whole / (company * weight @ weight)) if below[MISSED] else count
        low, high = (float((estimate * (1 - estimate) + 1 / n) / (variance + 1 / n**2)) for n in (lower, count))
        corrected[figure] = CorrectedRatio(estimate, (low, high), float(unknown), unsettled)
    return corrected
