"""Which found boxes are right, by COCO's rule. Export, `evaluate` and audits all judge by it.

A box is a row of left, top, right, bottom and `CLASS`. A found one then has its `SCORE`, and a labelled one `IGNORED`.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

CLASS, SCORE, IGNORED = 4, 5, 5
MATCH_IOU = 0.5


class Matches(NamedTuple):
    right: NDArray[np.bool_]
    """[found]"""
    counted: NDArray[np.bool_]
    """[found]: False for a box on an ignored object, which is neither right nor wrong."""
    found_at: NDArray[np.float64]
    """[labelled]: the score of the box that found each object, or -1."""


def areas(boxes: NDArray[Any]) -> NDArray[np.float64]:
    return np.asarray((boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1]))


def shared_areas(first: NDArray[Any], second: NDArray[Any]) -> NDArray[np.float64]:
    """[first, second]"""
    sides = np.minimum(first[:, None, 2:4], second[:, 2:4]) - np.maximum(first[:, None, :2], second[:, :2])
    np.maximum(sides, 0, out=sides)
    return np.asarray(sides[..., 0] * sides[..., 1])


def match_boxes(found: NDArray[Any], labelled: NDArray[Any]) -> Matches:
    """One image's boxes, in any order. The best score chooses first, so no match depends on a threshold."""
    matches = Matches(np.zeros(len(found), bool), np.ones(len(found), bool), np.full(len(labelled), -1.0))
    if not (len(found) and len(labelled)):
        return matches
    found, labelled = found.astype(float), labelled.astype(float)
    shared, own, ignored = shared_areas(found, labelled), areas(found)[:, None], labelled[:, IGNORED] != 0
    # A box within a crowd covers little of it, so there the share of the box itself decides.
    fits = shared / np.maximum(np.where(ignored, own, own + areas(labelled) - shared), 1e-12)
    rows, objects = np.nonzero((fits >= MATCH_IOU) & (found[:, None, CLASS] == labelled[:, CLASS]))
    order = np.lexsort((-objects, -fits[rows, objects], ignored[objects], rows, -found[rows, SCORE]))
    for row, index in zip(rows[order].tolist(), objects[order].tolist(), strict=True):
        if not matches.right[row]:
            if ignored[index]:
                matches.counted[row] = False
            elif matches.found_at[index] < 0:
                matches.right[row], matches.found_at[index] = True, found[row, SCORE]
    return matches
