"""Fusing workers' boxes by skill: who finds objects, who invents them, and who draws tightly."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from sightcheck.fleet.audits.arrays import Array, group_sums

SAME_OBJECT = 0.3
"""The overlap from which two boxes are one object. Two that each just pass at 0.5 may overlap this little."""
ROUNDS = 4
PRIOR_BOXES = 5.0


class Drawing(NamedTuple):
    """One worker's boxes on one image. `corners` [boxes, 4] is left, top, right, bottom, and `labels` is [boxes]."""

    worker: int
    corners: Array
    labels: Array


class Objects(NamedTuple):
    """What the workers of one image may have seen. `corners` is [workers, objects, 4], NaN where one drew nothing."""

    workers: Array
    corners: Array
    labels: Array


class Fused(NamedTuple):
    """Arrays of [objects], kept or not. `corners` is [objects, 4]."""

    task: Array
    corners: Array
    label: Array
    confidence: Array
    """The share of its image's skill that drew the object."""


def area(corners: Array) -> Array:
    return np.asarray((corners[..., 2] - corners[..., 0]) * (corners[..., 3] - corners[..., 1]))


def iou(first: Array, second: Array) -> Array:
    """Intersection over union of two arrays of [..., 4], broadcast."""
    sides = np.maximum(np.minimum(first[..., 2:], second[..., 2:]) - np.maximum(first[..., :2], second[..., :2]), 0)
    shared = sides[..., 0] * sides[..., 1]
    return np.asarray(shared / (area(first) + area(second) - shared))


def find_objects(drawings: Sequence[Drawing]) -> Objects:
    """Match each worker's boxes to the means of the objects so far. The rest become new objects."""
    most = sum(len(drawing.labels) for drawing in drawings)
    sums, counts, labels, found, places = np.zeros((most, 4)), np.zeros((most, 1)), np.zeros(most, int), 0, []
    for _, corners, own_labels in drawings:
        place = np.full(len(corners), -1)
        if found and len(corners):
            fit = iou(corners[:, None], sums[:found] / counts[:found])
            fit *= (fit > SAME_OBJECT) & (own_labels[:, None] == labels[:found])
            rows, columns = linear_sum_assignment(fit, maximize=True)
            place[rows] = np.where(fit[rows, columns] > 0, columns, -1)
        new = int(np.sum(place < 0))
        place[place < 0], found = np.arange(found, found + new), found + new
        sums[place], counts[place], labels[place] = sums[place] + corners, counts[place] + 1, own_labels
        places.append(place)
    table = np.full((len(drawings), found, 4), np.nan)
    for row, drawing, place in zip(table, drawings, places, strict=True):
        row[place] = drawing.corners
    return Objects(np.array([drawing.worker for drawing in drawings]), table, labels[:found])


def fuse_boxes(images: Sequence[Objects], trusted: Array) -> Fused:
    """A vote by skill on whether each object is there, and a mean of its boxes by how tightly each worker draws.

    Workers who are not `trusted` have no say. Every pair of a worker and an object of their image is one row here.
    """
    counts = np.array([len(image.labels) for image in images])
    task, labels = np.repeat(np.arange(len(images)), counts), np.concatenate([image.labels for image in images])
    worker = np.concatenate([np.repeat(image.workers, len(image.labels)) for image in images])
    starts = np.cumsum(counts) - counts
    item = np.concatenate(
        [np.tile(s + np.arange(n), len(i.workers)) for s, n, i in zip(starts, counts, images, strict=True)]
    )
    corners = np.concatenate([image.corners.reshape(-1, 4) for image in images])
    drawn, voice = ~np.isnan(corners[:, 0]), np.where(trusted[worker], 1, 1e-6)
    if not drawn.any():
        return Fused(task, corners, labels, np.zeros(0))

    # A box counts by how seldom its worker invents one, and its absence by how seldom they miss one.
    weight = voice
    for _ in range(ROUNDS):
        share = np.bincount(item, drawn * weight) / np.bincount(item, weight)
        real = (share >= 0.5)[item]
        invents, misses = _rate(worker, ~real, drawn * voice, 0.1), _rate(worker, ~drawn, real * voice, 0.1)
        weight = -np.log(np.where(drawn, invents, misses)) * voice
    fused = _mean_boxes(item[drawn], worker[drawn], corners[drawn], voice[drawn], share)
    return Fused(task, fused, labels, share)


def _rate(worker: Array, values: Array, weights: Array, guess: float) -> Array:
    """[rows]: its worker's weighted mean, shrunk towards the crowd's and that towards a guess."""
    crowd = (values @ weights + PRIOR_BOXES * guess) / (weights.sum() + PRIOR_BOXES)
    total = group_sums(worker, values * weights) + PRIOR_BOXES * crowd
    return np.asarray(total / (group_sums(worker, weights) + PRIOR_BOXES))


def _mean_boxes(item: Array, worker: Array, corners: Array, voice: Array, real: Array) -> Array:
    weight, shared = voice, group_sums(item, voice) - voice > 0.5
    for _ in range(3):
        sums, total = np.stack([group_sums(item, side * weight) for side in corners.T], 1), group_sums(item, weight)
        others = (sums - corners * weight[:, None])[shared] / (total - weight)[shared, None]
        error = np.zeros(len(item))
        error[shared] = (1 - iou(corners[shared], others)) ** 2
        weight = voice / _rate(worker, error, real[item] * shared, 0.1)
    return np.stack([np.bincount(item, side * weight) / np.bincount(item, weight) for side in corners.T], 1)
