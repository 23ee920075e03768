"""A segmenter's second opinion: a small network that names the class of each cell of a coarse grid.

It reads a few features of the model's own layers, and learnt from edited images, which the model itself never saw.
"""

import math
from typing import NamedTuple

import numpy as np

from sightcheck.kernels.arrays import Array
from sightcheck.kernels.compiler import kernel, shared
from sightcheck.kernels.vectors import decay

FEATURES = 32
"""The graph gives these for each cell, and after them the energy that they leave out."""
LEADING = 16
"""So many of them also describe a cell's surroundings."""
EDGE = 1000
BOXES = np.array(
    [
        (-1, 1, -1, 1),
        (-4, -2, -2, 2),
        (2, 4, -2, 2),
        (0, 0, -4, 4),
        (-EDGE, -1, -2, 2),
        (1, EDGE, -2, 2),
        (-1, 1, -EDGE, EDGE),
    ]
)
"""The surroundings: first and last row, then first and last column, counted from the cell."""

RELATIVE, WHOLE, AROUND = FEATURES, 2 * FEATURES, 2 * FEATURES + 2 * LEADING
INPUTS, HIDDEN = AROUND + len(BOXES) * LEADING, 96


Four = tuple[float, float, float, float]


class Network(NamedTuple):
    """In both layers, the last row is the bias. The last output stands for pixels that a labeller would leave out."""

    hidden: Array
    output: Array


@kernel
def describe_cells(cells: Array, inputs: Array) -> None:
    """From [FEATURES + 1, rows, columns] to the network's inputs, [INPUTS, rows * columns].

    Features are also given relative to the frame's own mean and spread, which undoes much of what a fault does to them.
    """
    _, rows, columns = cells.shape
    areas = np.zeros((rows + 1, columns + 1, LEADING), np.float32)  # sums over all cells above and to the left
    for feature in range(FEATURES):
        plane, relative = cells[feature].ravel(), inputs[RELATIVE + feature]
        mean, spread = _mean_and_spread(plane)
        for cell in range(len(plane)):
            inputs[feature, cell] = plane[cell]
            relative[cell] = (plane[cell] - np.float32(mean)) * np.float32(1 / (spread + 0.3))
        if feature < LEADING:
            inputs[WHOLE + feature], inputs[WHOLE + LEADING + feature] = mean, math.log(spread + 0.1)

    for row in range(rows):
        for column in range(columns):
            for feature in range(LEADING):
                around = areas[row, column + 1, feature] + areas[row + 1, column, feature] - areas[row, column, feature]
                areas[row + 1, column + 1, feature] = around + inputs[RELATIVE + feature, row * columns + column]
    for box in range(len(BOXES)):
        for cell in range(rows * columns):
            row, column = divmod(cell, columns)
            top, bottom = min(max(row + BOXES[box, 0], 0), rows), min(max(row + BOXES[box, 1] + 1, 0), rows)
            left, right = max(column + BOXES[box, 2], 0), min(column + BOXES[box, 3] + 1, columns)
            share = np.float32(1 / max((bottom - top) * (right - left), 1))
            for feature in range(LEADING):
                lower = areas[bottom, right, feature] - areas[bottom, left, feature]
                upper = areas[top, right, feature] - areas[top, left, feature]
                inputs[AROUND + box * LEADING + feature, cell] = (lower - upper) * share


@kernel
def _mean_and_spread(plane: Array) -> tuple[float, float]:
    total = squares = 0.0
    for cell in range(len(plane)):
        total, squares = total + plane[cell], squares + np.float64(plane[cell]) ** 2
    return total / len(plane), math.sqrt(max(squares / len(plane) - (total / len(plane)) ** 2, 0))


@shared
def _four(matrix: Array, row: int, column: int) -> Four:
    return matrix[row, column], matrix[row + 1, column], matrix[row + 2, column], matrix[row + 3, column]


@shared
def _add_products(total: float, one: Four, other: Four) -> float:
    return total + one[0] * other[0] + one[1] * other[1] + one[2] * other[2] + one[3] * other[3]


@kernel
def _apply_layer(inputs: Array, layer: Array) -> Array:
    """From [inputs, cells] to [units, cells], four inputs and four units at a time, which spares most trips to memory.

    The number of inputs is a multiple of four.
    """
    last, cells = layer.shape[1] - 1, inputs.shape[1]
    outputs = np.empty((last // 4 * 4 + 4, cells), np.float32)
    for unit in range(len(outputs)):
        outputs[unit] = layer[-1, min(unit, last)]
    for unit in range(0, len(outputs), 4):
        for at in range(0, len(inputs), 4):
            first, second = _four(layer, at, unit), _four(layer, at, min(unit + 1, last))
            third, fourth = _four(layer, at, min(unit + 2, last)), _four(layer, at, min(unit + 3, last))
            for cell in range(cells):
                given, totals = _four(inputs, at, cell), _four(outputs, unit, cell)
                outputs[unit, cell] = _add_products(totals[0], first, given)
                outputs[unit + 1, cell] = _add_products(totals[1], second, given)
                outputs[unit + 2, cell] = _add_products(totals[2], third, given)
                outputs[unit + 3, cell] = _add_products(totals[3], fourth, given)
    return outputs[: last + 1]


@kernel
def give_opinions(inputs: Array, network: Network, opinions: Array) -> None:
    """One row a cell: a probability for each class if the cell has a label, and last the chance that it has one."""
    hidden, cells, classes = _apply_layer(inputs, network.hidden), len(opinions), opinions.shape[1] - 1
    for unit in range(len(hidden)):
        for cell in range(cells):
            hidden[unit, cell] = max(hidden[unit, cell], np.float32(0))
    scores = _apply_layer(hidden, network.output)
    top, total = scores[0].copy(), np.zeros(cells, np.float32)
    for index in range(classes):
        for cell in range(cells):
            top[cell] = max(top[cell], scores[index, cell])
    for index in range(classes):
        for cell in range(cells):
            scores[index, cell] = decay(scores[index, cell] - top[cell])
            total[cell] += scores[index, cell]
    for cell in range(cells):
        for index in range(classes):
            opinions[cell, index] = scores[index, cell] * (np.float32(1) / total[cell])
        opinions[cell, -1] = total[cell] / (total[cell] + math.exp(min(scores[-1, cell] - top[cell], 20)))
