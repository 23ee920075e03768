"""Fits ICOS's training-data invariants: the nearly pure leaves of a decision tree, here grown on the embedding."""

import warnings
from typing import Any

import numpy as np
from sklearn.tree import DecisionTreeClassifier

from sightcheck.export.classification.inference import LabelledOutputs
from sightcheck.export.dataset import even_rows
from sightcheck.export.fitting.near_duplicates import first_rows
from sightcheck.kernels.arrays import Array
from sightcheck.kernels.invariants import NO_CLASS, Tree

MAX_IMAGES = 10_000
MIN_RECORDS = 5
MIN_PURITY, MIN_SUPPORT = 0.99, 9


def fit_tree(training: LabelledOutputs) -> Tree:
    """One image stands for each scene, or one scene's frames would pass for a rule's support."""
    return rules_on_embedding(training, first_rows(training.scenes), MIN_PURITY, MIN_SUPPORT)


def rules_on_embedding(images: LabelledOutputs, rows: Array, min_purity: float, min_support: int) -> Tree:
    rows = rows[even_rows(len(rows), MAX_IMAGES)]
    tree = grow_rules(images.outputs.taps[rows, images.early :], images.labels[rows], min_purity, min_support, "sqrt")
    return tree._replace(feature=tree.feature + images.early)


def grow_rules(features: Array, labels: Array, min_purity: float, min_support: int, max_features: str | None) -> Tree:
    model = DecisionTreeClassifier(min_samples_leaf=MIN_RECORDS, max_features=max_features, random_state=0)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The number of unique classes")  # as many classes as images is no mistake
        model.fit(features, labels)
    return tree_arrays(model.tree_, model.classes_, min_purity, min_support)


def tree_arrays(nodes: Any, classes: Array, min_purity: float, min_support: int) -> Tree:
    """A tree from scikit-learn's nodes. A leaf that is too mixed or too small claims nothing."""
    shares = nodes.value[:, 0]
    kept = (shares.max(1) >= min_purity) & (nodes.n_node_samples >= min_support)
    return Tree(
        feature=nodes.feature.copy(),
        threshold=nodes.threshold.copy(),
        children=np.column_stack([nodes.children_left, nodes.children_right]),
        claimed_class=np.where(kept, classes[shares.argmax(1)], NO_CLASS),
    )
