"""A classifier's context: what is remembered of the recent scenes, against the tables that export fitted.

Only the few classes with the highest logits are candidates, so the cost hardly grows with the number of classes.
"""

import math
from typing import NamedTuple

import numpy as np

from sightcheck.kernels.arrays import Array
from sightcheck.kernels.compiler import kernel
from sightcheck.kernels.reversals import NO_REVERSALS, Reversals
from sightcheck.kernels.scenes import SLOTS
from sightcheck.kernels.vectors import add_scaled, dot

CANDIDATES = 8
SHRINKAGE = 3
"""Means over the context act as if it also held this many ordinary scenes."""

NOTES = 6
NOTE_CONFIDENCE, NOTE_DISTANCE, NOTE_AGREEMENT, NOTE_MARGIN, NOTE_LIKENESS, NOTE_BELIEF = range(NOTES)


class ClassTables(NamedTuple):
    """One row a class. Logits here are centred and divided by `edit_temperature`."""

    temperature: float
    """Calibrates confidence on clean images."""
    edit_temperature: float
    """Calibrates it on edited ones."""
    early: int
    prior: Array
    means: Array
    """Features, then logits."""
    mean_norms: Array
    """The length of each mean's early features, and of its embedding."""
    kinship: Array
    """Correlations between logits."""
    vote: Array
    """A linear classifier fitted on edited images: weights, then a bias."""
    restore: Array
    """Likewise, a linear guess at what an edit took from each logit."""
    reversals: Reversals = NO_REVERSALS


class Context(NamedTuple):
    """The newest frame of each recent track, one row a slot."""

    filled: Array
    logits: Array
    candidates: Array
    shares: Array
    """The candidates' probabilities, scaled to sum to 1."""
    residuals: Array
    """Features and logits, less the class means that the shares expect."""
    directions: Array
    """Features less the drift, at unit length."""
    notes: Array
    residual_sum: Array
    drift: Array
    """The mean residual. Taking it off adapts a frame to the current conditions."""
    scene_belief: Array
    """For each class, the summed belief of the current track's frames that predicted it."""
    scene: Array
    """The current track's number and its count of frames."""


def empty_context(tables: ClassTables) -> Context:
    classes, width = tables.means.shape
    return Context(
        filled=np.zeros(SLOTS, np.bool_),
        logits=np.zeros((SLOTS, classes), np.float32),
        candidates=np.zeros((SLOTS, min(classes, CANDIDATES)), np.int64),
        shares=np.zeros((SLOTS, min(classes, CANDIDATES)), np.float32),
        residuals=np.zeros((SLOTS, width), np.float32),
        directions=np.zeros((SLOTS, width - classes), np.float32),
        notes=np.zeros((SLOTS, NOTES), np.float32),
        residual_sum=np.zeros(width),
        drift=np.zeros(width, np.float32),
        scene_belief=np.zeros(classes),
        scene=np.zeros(2, np.int64),
    )


@kernel
def _rank_candidates(logits: Array, candidates: Array) -> None:
    """Highest first. The lower class wins a tie, as in `argmax`."""
    found = 0
    for index in range(len(logits)):
        if found < len(candidates) or logits[index] > logits[candidates[-1]]:
            position = min(found, len(candidates) - 1)
            while position > 0 and logits[index] > logits[candidates[position - 1]]:
                candidates[position] = candidates[position - 1]
                position -= 1
            candidates[position] = index
            found += 1


@kernel
def remember(raw_logits: Array, features: Array, slot: int, tables: ClassTables, context: Context) -> None:
    """Put the frame in its scene's slot."""
    logits, candidates, shares = context.logits[slot], context.candidates[slot], context.shares[slot]
    residual, residual_sum = context.residuals[slot], context.residual_sum
    mean = 0.0
    for index in range(len(logits)):
        mean += raw_logits[index] / len(logits)
    for index in range(len(logits)):
        logits[index] = (raw_logits[index] - mean) / tables.edit_temperature
    _rank_candidates(raw_logits, candidates)
    for rank in range(len(candidates)):
        shares[rank] = math.exp(logits[candidates[rank]] - logits[candidates[0]])
    shares /= shares.sum()

    for index in range(len(residual)):
        residual_sum[index] -= residual[index]
        residual[index] = 0
    add_scaled(residual[: len(features)], features, 1.0)
    add_scaled(residual[len(features) :], logits, 1.0)
    for rank in range(len(candidates)):
        add_scaled(residual, tables.means[candidates[rank]], -shares[rank])
    for index in range(len(residual)):
        residual_sum[index] += residual[index]
    context.filled[slot] = True

    weight, drift, direction = 1 / (context.filled.sum() + SHRINKAGE), context.drift, context.directions[slot]
    for index in range(len(drift)):
        drift[index] = residual_sum[index] * weight
    for index in range(len(direction)):
        direction[index] = features[index] - drift[index]
    direction /= np.float32(math.sqrt(dot(direction, direction)) + 1e-6)
