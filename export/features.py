"""Fits what is usual for the taps, and how close two frames must be to count as one scene."""

import numpy as np

from sightcheck.kernels.compiler import Array
from sightcheck.kernels.pictures import CELLS
from sightcheck.kernels.scenes import Standard, make_key, standardise

MAX_SCENE_STEP = 0.8
"""Unrelated keys lie about 4 apart. The frames of a hand-held video stay within this."""
MIN_SCENE_STEP = 0.2
MISTAKEN_SHARE = 0.05
"""At most this share of unrelated images of one class pass for one scene."""


def features_of(taps: Array, standard: Standard) -> Array:
    features = np.empty_like(taps)
    for tap, feature in zip(taps, features, strict=True):
        standardise(tap, standard, feature)
    return features


def _standard_and_keys(taps: Array, all_looks: Array, early: int) -> tuple[Standard, Array]:
    spread = taps.std(0)
    # A channel that is all but silent on clean images must not turn a flicker into a huge score.
    for part in spread[:early], spread[early:]:
        part += 0.15 * np.sqrt((part**2).sum() / max(len(part), 1)) + 1e-12
    standard = Standard(taps.mean(0), 1 / spread, early, key_scale=0.0, scene_step=0.0)
    features = features_of(taps, standard)
    standard = standard._replace(key_scale=float(1 / np.sqrt(features[:, :early].var(0).sum() + 1e-6)))

    keys = np.empty((len(taps), CELLS + early), np.float32)
    for looks, feature, key in zip(all_looks, features, keys, strict=True):
        make_key(looks, feature, standard, key)
    return standard, keys


def scene_keys(taps: Array, all_looks: Array, early: int) -> Array:
    return _standard_and_keys(taps, all_looks, early)[1]


def fit_standard(taps: Array, all_looks: Array, labels: Array, scenes: Array, early: int) -> Standard:
    standard, keys = _standard_and_keys(taps, all_looks, early)
    by_class = np.lexsort((np.random.default_rng(0).random(len(keys)), labels))
    steps = (np.diff(keys[by_class], axis=0) ** 2).sum(1)[np.diff(scenes[by_class]) != 0]
    step = np.clip(np.quantile(steps, MISTAKEN_SHARE), MIN_SCENE_STEP, MAX_SCENE_STEP)
    return standard._replace(scene_step=float(step))
