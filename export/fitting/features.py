"""Fits the feature scaler, groups images into scenes, and finds how close two frames must be to count as one scene."""

from typing import NamedTuple

import numpy as np

from sightcheck.export.fitting.near_duplicates import find_scenes
from sightcheck.kernels.arrays import Array
from sightcheck.kernels.pictures import CELLS, THUMBNAIL
from sightcheck.kernels.scenes import FeatureScaler, make_key, standardise

MAX_SCENE_STEP = 0.8
"""Unrelated keys lie about 4 apart. The frames of a hand-held video stay within this."""
MIN_SCENE_STEP = 0.2
MISTAKEN_SHARE = 0.05
"""At most this share of unrelated images of one class pass for one scene."""


class ImageFeatures(NamedTuple):
    """What any task's fit knows of its labelled images, apart from the model's answers."""

    scaler: FeatureScaler
    features: Array
    """[images, taps]."""
    image_stats: Array
    """[images, IMAGE_STAT_COLUMNS]."""
    scenes: Array
    """[images]. Near-duplicates share a number."""


def features_of(taps: Array, scaler: FeatureScaler) -> Array:
    features = np.empty_like(taps)
    for tap, feature in zip(taps, features, strict=True):
        standardise(tap, scaler, feature)
    return features


def fit_features(taps: Array, all_image_stats: Array, labels: Array, early: int, shallow: int = 0) -> ImageFeatures:
    """The first `early` of the taps come before the embedding. Only images with one label can share a scene.

    The first `shallow` tell of light and texture more than of shape, and so find the frames of a clip in any order.
    """
    spread = taps.std(0)
    # A channel that is all but silent on clean images must not turn a flicker into a huge score.
    for part in spread[:early], spread[early:]:
        part += 0.15 * np.sqrt((part**2).sum() / max(len(part), 1)) + 1e-12
    scaler = FeatureScaler(taps.mean(0), 1 / spread, early, key_scale=0.0, scene_step=0.0)
    features = features_of(taps, scaler)
    scaler = scaler._replace(key_scale=float(1 / np.sqrt(features[:, :early].var(0).sum() + 1e-6)))

    keys = np.empty((len(taps), CELLS + early), np.float32)
    for image_stats, feature, key in zip(all_image_stats, features, keys, strict=True):
        make_key(image_stats, feature, scaler, key)
    scenes = find_scenes(keys, all_image_stats[:, THUMBNAIL:], features[:, :shallow], labels)
    by_class = np.lexsort((np.random.default_rng(0).random(len(keys)), labels))
    steps = (np.diff(keys[by_class], axis=0) ** 2).sum(1)[np.diff(scenes[by_class]) != 0]
    step = np.clip(np.quantile(steps, MISTAKEN_SHARE) if len(steps) else 0, MIN_SCENE_STEP, MAX_SCENE_STEP)
    return ImageFeatures(scaler._replace(scene_step=float(step)), features, all_image_stats, scenes)
