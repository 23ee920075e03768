"""A detector's post-processing: from the candidates of its head to a few boxes, each with what its neighbours say.

A head is [4 + classes, candidates]: each candidate's centre, width and height in the input's pixels, then its scores.
"""

import math
from typing import NamedTuple

import numpy as np

from sightcheck.kernels.arrays import Array
from sightcheck.kernels.compiler import borrowing_kernel, kernel, shared

FIRST_SCORE = 4
"""The head's row for the first class."""
MAX_BOXES = 400
"""Ultralytics keeps 300. The rest is room for faint ones."""
NOT_FINITE = -1
"""In place of the number of boxes."""

LEFT, TOP, RIGHT, BOTTOM, CLASS, SCORE, RUNNER_UP, BACKING, AGREEMENT, STRAYS, RIVALS = range(BOX_COLUMNS := 11)
"""Columns of a box. The last four sum the scores of candidates: those of its class that match it, the same weighted by
their IoU, those of its class that merely overlap it, and those of other classes that match it."""
MATCHING, OVERLAPPING = np.float32(0.5), np.float32(0.2)
ZERO, HALF, TINY = np.float32(0), np.float32(0.5), np.float32(1e-9)


class Suppression(NamedTuple):
    is_scored: Array
    """[classes]: whether boxes of the class are kept."""
    faintest: float
    overlap: float
    """A box suppresses those of its class that have a greater IoU with it. At 1, none is suppressed."""


class Detections(NamedTuple):
    boxes: Array
    """[frames, MAX_BOXES, BOX_COLUMNS], the highest score first."""
    counts: Array
    best_scores: Array
    best_classes: Array
    """These two are scratch space, [frames, candidates]."""


def empty_detections(heads: Array, most: int = MAX_BOXES) -> Detections:
    frames, _, candidates = heads.shape
    boxes, counts = np.zeros((frames, most, BOX_COLUMNS), np.float32), np.zeros(frames, np.int32)
    return Detections(boxes, counts, *(np.zeros((frames, candidates), kind) for kind in (np.float32, np.int32)))


@shared
def corners_of(head: Array, candidate: int) -> tuple[float, float, float, float]:
    across, down = head[0, candidate], head[1, candidate]
    half_width, half_height = HALF * head[2, candidate], HALF * head[3, candidate]
    return across - half_width, down - half_height, across + half_width, down + half_height


@shared
def iou(one: tuple[float, float, float, float], other: tuple[float, float, float, float]) -> float:
    width = min(one[RIGHT], other[RIGHT]) - max(one[LEFT], other[LEFT])
    height = min(one[BOTTOM], other[BOTTOM]) - max(one[TOP], other[TOP])
    common = max(width, ZERO) * max(height, ZERO)  # type: ignore[operator]
    areas = (one[RIGHT] - one[LEFT]) * (one[BOTTOM] - one[TOP])
    areas += (other[RIGHT] - other[LEFT]) * (other[BOTTOM] - other[TOP])
    return min(common / max(areas - common, TINY), np.float32(1))  # type: ignore[return-value]


@shared
def votes_of(fit: float, score: float, is_kin: bool) -> tuple[float, float, float, float]:
    """What a candidate adds to a box's last four columns."""
    matching, overlapping = score if fit >= MATCHING else ZERO, score if fit > OVERLAPPING else ZERO
    backing, near = matching if is_kin else ZERO, overlapping if is_kin else ZERO
    return backing, backing * fit, near - backing, matching - backing  # type: ignore[return-value]


@shared
def start_box(head: Array, candidate: int, class_index: int, box: Array) -> None:
    """Fills the columns that the candidate alone decides, and clears the others."""
    box[LEFT], box[TOP], box[RIGHT], box[BOTTOM] = corners_of(head, candidate)
    box[SCORE], box[CLASS] = head[FIRST_SCORE + class_index, candidate], class_index
    for column in range(RUNNER_UP, BOX_COLUMNS):
        box[column] = 0
    for row in range(FIRST_SCORE, len(head)):
        if row != FIRST_SCORE + class_index:
            box[RUNNER_UP] = max(box[RUNNER_UP], head[row, candidate])


@kernel
def _rank_candidates(head: Array, scores: Array, classes: Array) -> bool:
    """Fills in each candidate's best class and its score. Returns whether the head is finite."""
    scores[:], classes[:], total = 0, 0, ZERO
    for row in range(len(head)):
        line, index = head[row], np.int32(row - FIRST_SCORE)
        for candidate in range(len(line)):
            score, best = line[candidate], scores[candidate]
            total += score
            if index >= 0:  # without a choice between the old value and the new, which would become a masked store
                classes[candidate] = max(classes[candidate], index if score > best else np.int32(0))
                scores[candidate] = max(best, score)
    return math.isfinite(total)


@kernel
def _suppress(head: Array, all_scores: Array, all_classes: Array, settings: Suppression, boxes: Array) -> int:
    """Returns the number of boxes. Of equal scores, the earlier candidate comes first."""
    heard = np.flatnonzero(all_scores >= np.float32(settings.faintest))
    heard = heard[np.argsort(-all_scores[heard], kind="mergesort")]
    scores, classes, overlap = all_scores[heard], all_classes[heard], np.float32(settings.overlap)
    lefts, tops, rights, bottoms = np.empty((4, len(heard)), np.float32)
    for place in range(len(heard)):
        lefts[place], tops[place], rights[place], bottoms[place] = corners_of(head, heard[place])
    is_free, count = settings.is_scored[classes], 0
    for place in range(len(heard)):
        if is_free[place] and count < len(boxes):
            box, own_class = boxes[count], classes[place]
            start_box(head, heard[place], own_class, box)
            own, backing, agreement, strays, rivals = corners_of(head, heard[place]), ZERO, ZERO, ZERO, ZERO
            for other in range(len(heard)):
                fit = iou(own, (lefts[other], tops[other], rights[other], bottoms[other]))
                is_kin = classes[other] == own_class
                votes = votes_of(fit, scores[other], is_kin)
                backing, agreement = backing + votes[0], agreement + votes[1]
                strays, rivals = strays + votes[2], rivals + votes[3]
                is_free[other] &= not (is_kin & (fit > overlap))
            box[BACKING], box[AGREEMENT], box[STRAYS], box[RIVALS] = backing, agreement, strays, rivals
            count += 1
    return count


@borrowing_kernel
def find_boxes(heads: Array, settings: Suppression, found: Detections) -> None:
    """`heads` is float32 [frames, 4 + classes, candidates]. A candidate counts as its best class alone."""
    for frame in range(len(heads)):
        head, scores, classes = heads[frame], found.best_scores[frame], found.best_classes[frame]
        is_finite = _rank_candidates(head, scores, classes)
        found.counts[frame] = (
            _suppress(head, scores, classes, settings, found.boxes[frame]) if is_finite else NOT_FINITE
        )


@kernel
def place_boxes(boxes: Array, area: tuple[int, int, int, int], height: int, width: int) -> Array:
    """A copy, with corners in the pixels of a frame that fills this area of the input. They end at its edges."""
    placed, (top, bottom, left, right) = boxes.copy(), area
    across, down = width / (right - left), height / (bottom - top)
    for box in placed:
        for side in LEFT, RIGHT:
            box[side] = min(max((box[side] - left) * across, 0), width)
        for side in TOP, BOTTOM:
            box[side] = min(max((box[side] - top) * down, 0), height)
    return placed
