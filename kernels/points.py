"""A segmenter's signals: evidence on whether its class is right, at a few points in each cell."""

import math
from typing import NamedTuple

import numpy as np

from sightcheck.kernels.arrays import Array
from sightcheck.kernels.cells import FEATURES
from sightcheck.kernels.compiler import kernel
from sightcheck.kernels.vectors import dot
from sightcheck.kernels.window import MISSED, PREDICTED, RIGHT

PER_SIDE = 2
"""A cell has this many points along each side."""

SIGNALS = 10
(
    # The second opinion's probability of the point's class: there, over the class's points, and over the frame.
    SUPPORT,
    CLASS_SUPPORT,
    FRAME_SUPPORT,
    OPINION_CONFIDENCE,
    # The model's own doubt: its lead over the next class, and how many neighbouring points agree.
    MARGIN,
    NEIGHBOURS,
    # The class mix, against that of the calibration masks.
    COMMONNESS,
    CLASS_EXCESS,
    MIX_OVERLAP,
    # How far the frame's features lie from those of the classes that it shows.
    SHIFT,
) = range(SIGNALS)


class ClassStatistics(NamedTuple):
    """What the calibration images hold, one row a class."""

    prior: Array
    means: Array
    """Of the cells in which the class is predicted."""
    inverse_spread: Array
    """Of each feature about those means."""


class Points(NamedTuple):
    """What the model said of one frame."""

    classes: Array
    margins: Array
    """These two are [PER_SIDE * rows, PER_SIDE * columns]."""
    shares: Array
    """Each class's share of all pixels."""


@kernel
def _log_odds(probability: float) -> float:
    return math.log((probability + 0.02) / (1.02 - probability))


@kernel
def _cell_of(row: int, column: int, columns: int) -> int:
    return row // PER_SIDE * (columns // PER_SIDE) + column // PER_SIDE


@kernel
def measure_residuals(cells: Array, classes: Array, usual: ClassStatistics, residual: Array, distances: Array) -> None:
    """Cells less their class's mean: `residual` is their mean, and `distances` has each one's mean square."""
    squares, own_classes = distances.reshape(-1), classes[::PER_SIDE, ::PER_SIDE].flatten()
    squares[:] = 0
    for feature in range(FEATURES + 1):
        plane, means, total = cells[feature].ravel(), usual.means[:, feature], np.float32(0)
        for cell in range(len(plane)):
            score = np.float32((plane[cell] - means[own_classes[cell]]) * usual.inverse_spread[feature])
            total += score
            squares[cell] += score * score * np.float32(1 / (FEATURES + 1))
        residual[feature] = total / len(plane)


@kernel
def _agreeing_neighbours(classes: Array, row: int, column: int) -> float:
    top, left, own = max(row - 2, 0), max(column - 2, 0), classes[row, column]
    bottom, right, agreeing = min(row + 3, len(classes)), min(column + 3, classes.shape[1]), 0
    for down in range(5):  # loops of a fixed length are unrolled
        for across in range(5):
            if top + down < bottom and left + across < right:
                agreeing += classes[np.uint32(top + down), np.uint32(left + across)] == own
    return agreeing / ((bottom - top) * (right - left))


@kernel
def read_points(points: Points, opinions: Array, residual: Array, usual: ClassStatistics, signals: Array) -> None:
    """`signals` has one row a point."""
    classes, (rows, columns) = points.classes, points.classes.shape
    support, counts = np.zeros(len(usual.prior)), np.zeros(len(usual.prior))
    for row in range(rows):
        for column in range(columns):
            support[classes[row, column]] += opinions[_cell_of(row, column, columns), classes[row, column]]
            counts[classes[row, column]] += 1
    confidence = 0.0
    for cell in range(len(opinions)):
        best = opinions[cell, 0]
        for index in range(len(counts)):
            best = max(best, opinions[cell, index])
        confidence += best / len(opinions)

    by_class = np.empty((len(counts), SIGNALS), np.float32)
    by_class[:, FRAME_SUPPORT] = _log_odds(support.sum() / classes.size)
    by_class[:, OPINION_CONFIDENCE] = _log_odds(confidence)
    by_class[:, SHIFT], overlap = math.log(dot(residual, residual) / len(residual) + 0.01), 0.0
    for index, prior in enumerate(usual.prior):
        overlap += min(points.shares[index], prior)
        by_class[index, CLASS_SUPPORT] = _log_odds((support[index] + 1) / (counts[index] + 2))
        by_class[index, COMMONNESS] = math.log(prior + 0.001)
        by_class[index, CLASS_EXCESS] = math.log((points.shares[index] + 0.005) / (prior + 0.005))
    by_class[:, MIX_OVERLAP] = _log_odds(overlap)
    for row in range(rows):
        for column in range(columns):
            point, predicted = row * columns + column, classes[row, column]
            for signal in range(SIGNALS):
                signals[point, signal] = by_class[predicted, signal]
            signals[point, SUPPORT] = _log_odds(opinions[_cell_of(row, column, columns), predicted])
            signals[point, MARGIN] = math.log(points.margins[row, column] + 0.1)
            signals[point, NEIGHBOURS] = _agreeing_neighbours(classes, row, column)


@kernel
def share_out(points: Points, opinions: Array, probability: Array, by_class: Array) -> float:
    """The frame's expected accuracy on labelled pixels.

    `by_class` [classes, 3] gets each class's share of all that is predicted, of all that is right and of all misses.
    The points say how each class fares, and all pixels say how much of it there is.
    """
    classes, columns = points.classes.ravel(), points.classes.shape[1]
    counts, labelled, right = np.zeros((3, len(by_class)))
    by_class[:] = 0
    for point, predicted in enumerate(classes):
        cell = _cell_of(point // columns, point % columns, columns)
        weight = opinions[cell, -1]
        counts[predicted] += 1
        labelled[predicted] += weight
        right[predicted] += weight * probability[point]
        missed = weight * (1 - probability[point]) / (1.0001 - opinions[cell, predicted])
        for rival in range(len(by_class)):
            by_class[rival, MISSED] += missed * opinions[cell, rival] * (rival != predicted)
    predicted_sum = right_sum = missed_sum = 0.0
    for index, row in enumerate(by_class):
        # A class too thin to lie under any point counts as labelled, and as mostly wrong.
        row[PREDICTED] = points.shares[index] * (labelled[index] + 1e-3) / (counts[index] + 1e-3)
        row[RIGHT] = row[PREDICTED] * (right[index] + 2e-4) / (labelled[index] + 1e-3)
        predicted_sum += row[PREDICTED]
        right_sum += row[RIGHT]
        missed_sum += row[MISSED]
    for row in by_class:
        row[PREDICTED] /= predicted_sum
        row[RIGHT] /= right_sum
        row[MISSED] /= missed_sum + 1e-12
    return right_sum / predicted_sum
