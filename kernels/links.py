"""Links a detector's boxes from frame to frame, so that an object that stays in view counts once."""

import math
from typing import NamedTuple

import numpy as np

from sightcheck.kernels.arrays import Array
from sightcheck.kernels.boxes import BOTTOM, CLASS, LEFT, MAX_BOXES, RIGHT, SCORE, TOP, iou
from sightcheck.kernels.compiler import kernel
from sightcheck.kernels.pictures import CELLS, ONE_LEVEL

SLOTS = 2 * MAX_BOXES
LEAST_FIT = 0.3
"""The IoU from which a box continues an earlier one."""
PATIENCE = 30
"""Frames for which an object without a box is remembered."""
SAME_VIEW = 0.9
"""Thumbnails that correlate less are of unrelated pictures, whose boxes overlap by chance."""
MOVED_FIT = 0.25
"""An object whose box has a smaller IoU with its anchor has moved on: it is a new observation, with a new anchor."""
MOST_REPEATS = 300

REPEATS, GAP, UNREPORTED, LAST_CHANCE, ANCHOR = range(SCORE + 1, SCORE + 6)
"""Columns of a link, after those of its last box: its boxes since the anchor; the frames since the last of them, and
since the last that was reported; that one's probability; and the anchor's corners."""


class Links(NamedTuple):
    rows: Array
    """[SLOTS, columns], the most recently seen first."""
    used: Array
    thumbnail: Array
    """The last frame's."""


def no_links() -> Links:
    return Links(np.zeros((SLOTS, ANCHOR + 4), np.float32), np.zeros(1, np.int64), np.zeros(CELLS))


@kernel
def corners(box: Array) -> tuple[float, float, float, float]:
    return box[LEFT], box[TOP], box[RIGHT], box[BOTTOM]


@kernel
def freshness(link: Array) -> float:
    """Nearly 1 for an object that moves, and nearly 0 for one that has long stood still."""
    return float(1 / (1 + ((link[REPEATS] - 1) / PATIENCE) ** 2))


@kernel
def _follows_on(thumbnail: Array, last: Array) -> bool:
    mean, last_mean, product, square, last_square = thumbnail.mean(), last.mean(), 0.0, 0.0, 0.0
    for cell in range(CELLS):
        own, other = thumbnail[cell] - mean, last[cell] - last_mean
        product, square, last_square = product + own * other, square + own * own, last_square + other * other
        last[cell] = thumbnail[cell]
    noise = CELLS * ONE_LEVEL**2
    return product + noise >= SAME_VIEW * math.sqrt((square + noise) * (last_square + noise))


@kernel
def link_boxes(boxes: Array, thumbnail: Array, links: Links) -> None:
    """Afterwards the first rows of the links are those of these boxes, in their order."""
    earlier = links.rows[: links.used[0] * _follows_on(thumbnail, links.thumbnail)].copy()
    is_taken = np.zeros(len(earlier), np.bool_)
    for index, box in enumerate(boxes):
        best, best_fit, row = -1, LEAST_FIT, links.rows[index]
        for slot in range(len(earlier)):
            if earlier[slot, CLASS] == box[CLASS] and not is_taken[slot]:
                fit = iou(corners(box), corners(earlier[slot]))
                if fit > best_fit:
                    best, best_fit = slot, fit
        for column in range(REPEATS):
            row[column] = box[column]
        row[REPEATS], row[GAP], row[UNREPORTED], row[LAST_CHANCE], anchor = 1, 0, 1, 0, corners(box)
        if best >= 0:
            is_taken[best] = True
            row[UNREPORTED], row[LAST_CHANCE] = earlier[best, UNREPORTED] + 1, earlier[best, LAST_CHANCE]
            if iou(anchor, corners(earlier[best, ANCHOR:])) >= MOVED_FIT:
                row[REPEATS], anchor = min(earlier[best, REPEATS] + 1, MOST_REPEATS), corners(earlier[best, ANCHOR:])
        for side in range(4):
            row[ANCHOR + side] = anchor[side]
    count = len(boxes)
    for slot in range(len(earlier)):
        if not is_taken[slot] and earlier[slot, GAP] < PATIENCE and count < SLOTS:
            for column in range(earlier.shape[1]):
                links.rows[count, column] = earlier[slot, column]
            links.rows[count, GAP] += 1
            links.rows[count, UNREPORTED] += 1
            count += 1
    links.used[0] = count
