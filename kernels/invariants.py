"""Per-sample invariant checks, after ICOS (Guerriero, Pietrantuono and Russo): input data, training data, algorithm."""

from typing import NamedTuple

import numpy as np

from sightcheck.kernels.arrays import Array
from sightcheck.kernels.compiler import borrowing_kernel, shared
from sightcheck.kernels.pictures import BRIGHTNESS, SHARPNESS

NAMES = ("output", "allowed_class", "brightness", "sharpness", "frozen", "training_data", "algorithm")
OUTPUT, ALLOWED_CLASS, BRIGHTNESS_LIMIT, SHARPNESS_LIMIT, FROZEN, TRAINING_DATA, ALGORITHM = range(len(NAMES))

NO_CLASS = -1
"""The prediction for outputs that are not finite, and the class of a leaf that claims nothing."""
NOTHING_SEEN = -2
"""The prediction for a frame in which a working model finds no object."""


class Tree(NamedTuple):
    """A decision tree over the taps, one entry a node. A leaf has negative children."""

    feature: Array
    threshold: Array
    children: Array
    claimed_class: Array


SILENT_TREE = Tree(np.zeros(1, np.int64), np.zeros(1), np.full((1, 2), -1), np.full(1, NO_CLASS))


class InvariantLimits(NamedTuple):
    min_brightness: float
    max_brightness: float
    min_sharpness: float
    max_sharpness: float


class Samples(NamedTuple):
    """What the invariants read, one row a frame."""

    prediction: Array
    probability: Array
    taps: Array
    image_stats: Array
    frozen: Array
    """[frames]: what the freeze watch said of each."""
    allowed: Array
    """[frames, classes]: whether the frame's tags allow it."""


@shared
def claimed_class(tree: Tree, taps: Array) -> int:
    node = 0
    while tree.children[node, 0] >= 0:
        node = tree.children[node, 0 if taps[tree.feature[node]] <= tree.threshold[node] else 1]
    return int(tree.claimed_class[node])


@shared
def check_sample(samples: Samples, frame: int, tree: Tree, limits: InvariantLimits, broken: Array) -> None:
    """Fills one row of `broken`. A prediction that cannot be right gets probability 0."""
    prediction, image_stats = samples.prediction[frame], samples.image_stats[frame]
    has_class = prediction >= 0
    claim = claimed_class(tree, samples.taps[frame]) if has_class else NO_CLASS
    broken[OUTPUT] = prediction == NO_CLASS
    broken[ALLOWED_CLASS] = has_class and not samples.allowed[frame, prediction]
    broken[BRIGHTNESS_LIMIT] = not limits.min_brightness <= image_stats[BRIGHTNESS] <= limits.max_brightness
    broken[SHARPNESS_LIMIT] = not limits.min_sharpness <= image_stats[SHARPNESS] <= limits.max_sharpness
    broken[FROZEN] = samples.frozen[frame]
    broken[TRAINING_DATA] = claim != NO_CLASS and claim != prediction
    broken[ALGORITHM] = has_class and samples.probability[frame] < 0.5
    if broken[OUTPUT] or broken[ALLOWED_CLASS]:
        samples.probability[frame] = 0


@borrowing_kernel
def check_samples(samples: Samples, tree: Tree, limits: InvariantLimits, broken: Array) -> None:
    """`broken` is bool [frames, len(NAMES)]."""
    for frame in range(len(broken)):
        check_sample(samples, frame, tree, limits, broken[frame])
