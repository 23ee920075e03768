"""Tells a list of class names in the wrong order from a model that is weak on a class."""

import numpy as np

from sightcheck.kernels.arrays import Array

LEAST_EXAMPLES, MOST = 5, 0.7


def describe_wrong_order(labels: Array, answers: Array, classes: list[str], unit: str) -> str | None:
    """A weak class is mistaken for one that is itself found. Misnamed classes are taken for each other."""
    counts, usual = np.bincount(labels), {}
    for label in np.flatnonzero(counts >= LEAST_EXAMPLES).tolist():
        given = np.bincount(answers[labels == label])
        if given.max() > MOST * counts[label]:
            usual[label] = int(given.argmax())
    for label, answer in usual.items():
        if answer != label and usual.get(answer, answer) != answer:
            return (
                f"The model takes most {unit} labelled {classes[label]!r} for {classes[answer]!r}, and most labelled "
                f"{classes[answer]!r} for {classes[usual[answer]]!r}: the class order is wrong. List the names in "
                "output order with --classes, and check the labels' own list."
            )
    return None
