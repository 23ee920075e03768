"""Fits ICOS's training-data invariants: the nearly pure leaves of a decision tree, here grown on the embedding."""

import warnings

import numpy as np
from sklearn.tree import DecisionTreeClassifier

from sightcheck.export.dataset import even_rows
from sightcheck.export.inference import Labelled
from sightcheck.kernels.invariants import NO_CLASS, Tree

MAX_IMAGES = 10_000
MIN_RECORDS = 5
MIN_PURITY, MIN_SUPPORT = 0.99, 9


def fit_tree(training: Labelled, early: int) -> Tree:
    model = DecisionTreeClassifier(min_samples_leaf=MIN_RECORDS, max_features="sqrt", random_state=0)
    rows = even_rows(len(training.labels), MAX_IMAGES)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The number of unique classes")  # as many classes as images is no mistake
        nodes = model.fit(training.outputs.taps[rows, early:], training.labels[rows]).tree_
    shares = nodes.value[:, 0]
    kept = (shares.max(1) >= MIN_PURITY) & (nodes.n_node_samples >= MIN_SUPPORT)
    return Tree(
        feature=nodes.feature + early,
        threshold=nodes.threshold.copy(),
        children=np.column_stack([nodes.children_left, nodes.children_right]),
        claimed_class=np.where(kept, model.classes_[shares.argmax(1)], NO_CLASS),
    )
