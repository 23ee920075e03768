"""What is expected of two detectors' boxes in one frame, given where they agree."""

from collections import defaultdict
from collections.abc import Hashable

import numpy as np

from sightcheck.kernels.arrays import Array
from sightcheck.runtime.common.box_matching import CLASS, MATCH_IOU, areas, shared_areas
from sightcheck.runtime.messages.contrast import Contrast
from sightcheck.runtime.tasks.detail import LEAST_VARIANCE, Contrasted

PROBABILITY = CLASS + 1
LONE_ODDS = 0.5
"""A box's odds of being right are multiplied by this when the other model does not give it."""
CELLS = 24
"""Disputes of one class in one cell of such a grid share their fate, as a fixed camera's errors cling to places."""


def contrast_boxes(old: Array, new: Array, missed: float, size: tuple[int, int]) -> Contrasted:
    """Each is [boxes, 6]: corners, class and probability. `missed` is how many objects neither is expected to have."""
    rows, columns, fits = _pairs(old, new)
    shared = float(old[rows, PROBABILITY].sum() + new[columns, PROBABILITY].sum()) / 2
    lone = np.vstack([np.delete(old, rows, 0), np.delete(new, columns, 0)])
    chances = LONE_ODDS * lone[:, PROBABILITY] / (1 - (1 - LONE_ODDS) * lone[:, PROBABILITY])
    old_right, new_right = (shared + float(part.sum()) for part in np.split(chances, [len(old) - len(rows)]))
    objects = shared + float(chances.sum()) + missed

    apart = ((1 - fits) / (1 - MATCH_IOU)) ** 2  # the less two boxes overlap, the likelier only one of them is right
    spreads = [*np.sqrt(np.maximum(4 * chances * (1 - chances), LEAST_VARIANCE)).tolist(), *apart.tolist()]
    disputed, luck = np.vstack([lone, old[rows]]), defaultdict[Hashable, float](float)
    cells = ((disputed[:, :2] + disputed[:, 2:4]) / 2 / size * CELLS).astype(int).tolist()
    for cell, label, spread in zip(cells, disputed[:, CLASS].tolist(), spreads, strict=True):
        luck[tuple(cell), label] += spread
    sums = 2 * old_right, len(old) + objects, 2 * new_right, len(new) + objects
    return Contrast(*sums, len(lone) + float(apart.sum())), dict(luck)


def _pairs(old: Array, new: Array) -> tuple[list[int], list[int], Array]:
    """The rows of the boxes that both give, and the IoU of each pair. The closest are paired first."""
    shared = shared_areas(old, new)
    fits = (
        shared / np.maximum(areas(old)[:, None] + areas(new) - shared, 1e-12) * (old[:, None, CLASS] == new[:, CLASS])
    )
    pairs: dict[int, int] = {}
    for row, column in sorted(np.argwhere(fits >= MATCH_IOU).tolist(), key=lambda pair: -fits[pair[0], pair[1]]):
        if row not in pairs and column not in pairs.values():
            pairs[row] = column
    rows, columns = list(pairs), list(pairs.values())
    return rows, columns, fits[rows, columns]
