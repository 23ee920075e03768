"""Fits ICOS's training-data and algorithm invariants. The input-data invariants are the user's rules."""

import numpy as np
from sklearn.ensemble import RandomForestClassifier

from sightcheck.export.classification.inference import LabelledOutputs
from sightcheck.export.classification.options import ClassifierOptions
from sightcheck.export.classification.tree import MAX_IMAGES, grow_rules, rules_on_embedding, tree_arrays
from sightcheck.export.dataset import even_rows
from sightcheck.kernels.arrays import Array
from sightcheck.kernels.forest import Forest
from sightcheck.kernels.invariants import Tree
from sightcheck.runtime.common.threads import usable_cores
from sightcheck.runtime.methods.calibrators import softmax
from sightcheck.runtime.methods.icos import Icos

MAX_PIXELS = 32 * 32


def _joined(trees: list[Tree]) -> Forest:
    nodes = Tree(*map(np.concatenate, zip(*trees, strict=True)))
    return Forest(nodes, np.cumsum([0, *(len(tree.feature) for tree in trees)]))


def _judges(clean: LabelledOutputs, rows: Array, trees: int) -> Forest:
    rows = rows[even_rows(len(rows), MAX_IMAGES)]
    model = RandomForestClassifier(trees, criterion="entropy", n_jobs=usable_cores(), random_state=0)
    model.fit(softmax(clean.outputs.logits[rows]), ~clean.right[rows])
    return _joined([tree_arrays(tree.tree_, model.classes_.astype(int), 0, 0) for tree in model.estimators_])


def fit_icos(clean: LabelledOutputs, training: LabelledOutputs, options: ClassifierOptions) -> Icos:
    """The paper's tree reads the pixels of small training images. From large or few images, such a tree's pure leaves
    are mostly luck, so there it reads the embedding.
    """
    (_, height, width, _), limits = clean.kept_images.shape, (options.icos_confidence, options.icos_support + 1)
    if on_pixels := training is not clean and height * width <= MAX_PIXELS:
        pixels = training.kept_images.reshape(len(training.kept_rows), -1)
        rules = grow_rules(pixels, training.labels[training.kept_rows], *limits, None)
    else:
        rules = rules_on_embedding(training, np.arange(len(training.labels)), *limits)
    return Icos(_joined([rules]), on_pixels, _judges(clean, np.arange(len(clean.labels)), options.icos_trees))


def refit_icos(
    whole: Icos, clean: LabelledOutputs, training: LabelledOutputs, rows: Array, options: ClassifierOptions
) -> Icos:
    """ICOS from only these rows of the calibration images. A small forest votes much as a large one does."""
    limits = options.icos_confidence, options.icos_support + 1
    rules = _joined([rules_on_embedding(clean, rows, *limits)]) if training is clean else whole.rules
    return Icos(rules, whole.on_pixels, _judges(clean, rows, min(options.icos_trees, 100)))
