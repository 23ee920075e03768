"""Prediction-powered accuracy: the oracle's mean over all frames, corrected by its errors on the audited ones."""

from typing import NamedTuple

import numpy as np

from sightcheck.fleet.audits.arrays import Array
from sightcheck.runtime.common.wilson import NORMAL_90, wilson

ROUNDS = 100


class Audits(NamedTuple):
    """The frames that a labeller has seen."""

    chance: Array
    """[frames]: the chance of being drawn, and then seen."""
    probability: Array
    """[frames]: the oracle's probability that the frame is right."""
    evidence: Array
    """[frames, points]: by how much the answers multiply the odds that the model is right. NaN if nobody could tell."""


class Corrected(NamedTuple):
    estimate: float
    effective: float
    """As many plain right-or-wrong audits would be as precise."""
    unknown: float
    """The share of frames on which the audits are silent."""

    def interval(self, z: float = NORMAL_90) -> tuple[float, float]:
        """Wilson's, and then the unknown frames all wrong or all right."""
        (low, high), known = wilson(self.estimate, self.effective, z), 1 - self.unknown
        return low * known, high * known + self.unknown


def correct(audits: Audits, label_free: float, unseen: float = 0) -> Corrected | None:
    """`label_free` is the mean probability of all the frames, of which `unseen` had no chance. None without answers."""
    usable = ~np.isnan(audits.evidence)
    if not (done := usable.any(1)).any():
        return None
    chance, told, probability = audits.chance[done], usable[done].sum(1), audits.probability[done]
    weight = told / usable.shape[1] / chance
    unknown = max(0.0, 1 - weight.sum() / (np.sum(1 / audits.chance) + unseen))
    weight /= weight.sum()

    evidence, offset = audits.evidence[done], probability - weight @ probability
    spread, prior = weight @ offset**2, np.full(len(weight), 0.5)
    for _ in range(ROUNDS):  # labellers err, so the share that is right is fitted by expectation-maximisation
        chances = evidence * prior[:, None] / (evidence * prior[:, None] + 1 - prior[:, None])
        right = np.nanmean(chances, 1)
        # Few audits cannot tell a slope from noise, so it is shrunk towards 1.
        slope = np.clip((weight @ (offset * right) + (pull := 0.02 * weight @ weight)) / (spread + pull), 0, 1.5)
        last, prior = prior, np.clip(weight @ right + slope * offset, 0.002, 0.998)
        if np.abs(last - prior).max() < 1e-4:
            break
    estimate = float(np.clip(weight @ right + slope * (label_free - weight @ probability), 0, 1))

    residual = right - weight @ right - slope * offset
    # A frame that was sure to be drawn adds no error by being drawn, but its points and its labellers still do.
    label_variance = np.nanmean(chances * (1 - chances), 1)
    scatter = np.nanvar(chances, 1) / np.maximum(told - 1, 1)
    information = max(0.02, 1 - weight @ label_variance / (weight @ (prior * (1 - prior))))
    variance = weight**2 @ ((1 - chance) * residual**2 + chance * (scatter + information * label_variance / told))
    count = 1 / (weight @ weight)
    variance *= count / max(count - 2, 0.5) / information**2
    variance += (1 - information) * estimate / (2 * count)  # how often labellers err is itself an estimate
    # With no error seen, the variance is 0. One imagined frame of a plain sample keeps the interval open.
    imagined = 1 / count
    effective = (estimate * (1 - estimate) + imagined) / (variance + imagined / (count * information))
    return Corrected(estimate, float(effective), float(unknown))
