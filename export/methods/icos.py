"""Fits ICOS's training-data and algorithm invariants. The input-data invariants are the user's rules."""

import numpy as np
from sklearn.ensemble import RandomForestClassifier

from sightcheck.export.dataset import even_rows
from sightcheck.export.inference import Labelled
from sightcheck.export.methods.options import MethodOptions
from sightcheck.export.tree import MAX_IMAGES, grow_rules, tree_arrays
from sightcheck.kernels.compiler import Array
from sightcheck.kernels.forest import Forest
from sightcheck.kernels.invariants import Tree
from sightcheck.runtime.backend import usable_cores
from sightcheck.runtime.methods.calibrators import softmax
from sightcheck.runtime.methods.icos import Icos

MAX_PIXELS = 32 * 32
"""A tree finds no pure leaves among the pixels of larger images, so there it reads the taps."""


def _joined(trees: list[Tree]) -> Forest:
    nodes = Tree(*map(np.concatenate, zip(*trees, strict=True)))
    return Forest(nodes, np.cumsum([0, *(len(tree.feature) for tree in trees)]))


def fit_rules(training: Labelled, usable: Array, options: MethodOptions) -> tuple[Forest, bool]:
    """From the training images where `usable`. Also says whether the tree reads pixels."""
    images = training.kept_images
    on_pixels = images.shape[1] * images.shape[2] <= MAX_PIXELS
    rows = training.kept_rows if on_pixels else even_rows(len(training.labels), MAX_IMAGES)
    features = images.reshape(len(rows), -1) if on_pixels else training.outputs.taps[rows]
    features, labels = features[usable[rows]], training.labels[rows][usable[rows]]
    tree = grow_rules(
        features, labels, options.icos_confidence, options.icos_support + 1, None if on_pixels else "sqrt"
    )
    return _joined([tree]), on_pixels


def fit_judges(logits: Array, labels: Array, trees: int) -> Forest:
    rows = even_rows(len(labels), MAX_IMAGES)
    model = RandomForestClassifier(trees, criterion="entropy", n_jobs=usable_cores(), random_state=0)
    model.fit(softmax(logits[rows]), logits[rows].argmax(1) != labels[rows])
    return _joined([tree_arrays(tree.tree_, model.classes_.astype(int), 0, 0) for tree in model.estimators_])


def fit_icos(clean: Labelled, training: Labelled, options: MethodOptions) -> Icos:
    rules = fit_rules(training, np.ones(len(training.labels), bool), options)
    return Icos(*rules, fit_judges(clean.outputs.logits, clean.labels, options.icos_trees))


def cross_fit_icos(
    whole: Icos, clean: Labelled, training: Labelled, halves: Array, options: MethodOptions
) -> list[Icos]:
    """For each half of the calibration images, an ICOS that has not seen it. A small forest votes much the same."""
    return [
        Icos(
            *(fit_rules(clean, other, options) if training is clean else (whole.rules, whole.on_pixels)),
            fit_judges(clean.outputs.logits[other], clean.labels[other], min(options.icos_trees, 100)),
        )
        for other in (halves != 0, halves != 1)
    ]
