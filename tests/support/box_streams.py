"""Simulated streams of a detector's counts, and audits of them as a device draws them."""

import numpy as np

from sightcheck.fleet.audits.arrays import Array
from sightcheck.fleet.audits.box_correction import FIGURES, BoxAudits, CorrectedRatio, correct_boxes, ratio
from sightcheck.runtime.outputs.reservoir import FrameWeigher

FRAMES = 5000
STREAMS: dict[str, dict[str, float]] = {
    "busy": {},
    "crowded": {"objects": 20},
    "nearly perfect": {"recall": 0.98, "precision": 0.98, "believed": 0.98},
    "90% empty": {"occupied": 0.1},
    "99% empty": {"occupied": 0.01},
    "half missed, unnoticed": {"recall": 0.45},
    "90% empty, half missed": {"occupied": 0.1, "objects": 1, "recall": 0.45},
    "blind at times": {"blind": 0.15},
    "90% empty, blind at times": {"occupied": 0.1, "blind": 0.15},
    "half false, unnoticed": {"precision": 0.5},
}


def stream(
    rng: np.random.Generator,
    occupied: float = 1,
    objects: float = 3,
    recall: float = 0.85,
    precision: float = 0.85,
    believed: float = 0.85,
    blind: float = 0,
) -> tuple[Array, Array]:
    """The oracle's and the true counts, each [frames, 3]: right, found and missed. It believes one figure for both."""
    there = (rng.random(FRAMES) < occupied) * rng.poisson(objects * rng.gamma(3, 1 / 3, FRAMES))
    ease = rng.beta(4 * recall / (1 - recall), 4, FRAMES) * (rng.random(FRAMES) >= blind)
    right = rng.binomial(there, ease)
    found = right + rng.poisson(right * (1 / precision - 1))
    guess = np.clip(believed * found + 0.4 * (right - precision * found) + rng.normal(0, 0.1, FRAMES), 0, found)
    missed = (1 / believed - 1) * (0.8 * guess + 0.2 * guess.mean())
    return np.column_stack([guess, found, missed]), np.column_stack([right, found, there - right])


def chances(expected: Array, audits: int) -> Array:
    weigher = FrameWeigher()
    doubts = expected[:, 0] * (1 - expected[:, 0] / np.maximum(expected[:, 1], 1)) + expected[:, 2]
    weights = np.array([weigher.weigh(doubt, found > 0) for doubt, found in zip(doubts, expected[:, 1], strict=True)])
    return np.asarray(np.minimum(1, audits * weights / weights.sum()))


def audit(
    expected: Array, true: Array, chance: Array, rng: np.random.Generator
) -> dict[str, tuple[float, CorrectedRatio | None]]:
    """For each figure: its truth, and its correction or None."""
    drawn = rng.random(len(chance)) < chance
    seen = np.column_stack([true[drawn], np.zeros(drawn.sum())])
    corrected = correct_boxes(BoxAudits(chance[drawn], expected[drawn], seen), expected.mean(0))
    return {name: (ratio(name, true.sum(0)), corrected.get(name)) for name in FIGURES}
