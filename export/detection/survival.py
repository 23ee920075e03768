"""Fits the head that tells from the taps how much of the detector's skill a picture leaves it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from sightcheck.export.fitting.features import features_of
from sightcheck.kernels.arrays import Array
from sightcheck.kernels.box_counts import Survival
from sightcheck.kernels.scenes import FeatureScaler

PENALTY, STEPS = 100.0, 12


class SurvivalSample(NamedTuple):
    """One stream. All its frames share one target, so the head learns the picture's state and not what is in it."""

    taps: Array
    survival: float
    fold: int
    groups: int
    main_group: int | None


def fit_survival(streams: Sequence[SurvivalSample]) -> tuple[Survival, list[Array]]:
    """The head, and each stream's log odds by a head that saw neither its images nor its main edit."""
    taps, lengths = np.concatenate([stream.taps for stream in streams]), [len(stream.taps) for stream in streams]
    spread = taps.std(0)
    scaler = FeatureScaler(taps.mean(0), 1 / (spread + 0.15 * np.sqrt(np.mean(spread**2)) + 1e-12), 0, 0.0, 0.0)
    features = [
        np.column_stack([features_of(each.taps, scaler), np.ones(len(each.taps), np.float32)]) for each in streams
    ]
    terms = np.concatenate([_steadied(each) for each in features])
    target, folds, groups = (np.repeat([stream[part] for stream in streams], lengths) for part in (1, 2, 3))
    penalty, weights = np.diag([PENALTY] * taps.shape[1] + [1.0]), np.zeros(terms.shape[1])
    for _ in range(STEPS):  # Newton's method, as reweighted least squares
        share = expit(scores := terms @ weights)
        weighted = terms * (slope := share * (1 - share) + 1e-6).astype(np.float32)[:, None]
        response = scores + (target - share) / slope
        weights = np.linalg.solve((curvature := weighted.T @ terms + penalty), (pull := weighted.T @ response))

    crossed = {}
    for fold, group in {(stream.fold, stream.main_group) for stream in streams}:  # the last step, without some rows
        out = (folds == fold) | (groups & (0 if group is None else 1 << group) > 0)
        crossed[fold, group] = np.linalg.solve(
            curvature - weighted[out].T @ terms[out], pull - weighted[out].T @ response[out]
        )
    odds = [each @ crossed[stream.fold, stream.main_group] for each, stream in zip(features, streams, strict=True)]
    return Survival(scaler, weights[:-1].astype(np.float32), float(weights[-1])), odds


def _steadied(features: Array) -> Array:
    """Half-way to the mean of the frames so far, as the context takes their log odds."""
    return np.asarray(features + features.cumsum(0) / np.arange(1, len(features) + 1)[:, None], np.float32) / 2
