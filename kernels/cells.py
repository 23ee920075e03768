"""A segmenter's second opinion: a small network that names the class of each cell of a coarse grid.

It reads a few features of the model's own layers, and learnt from edited images, which the model itself never saw.
"""

import math
from typing import NamedTuple

import numpy as np

from sightcheck.kernels.arrays import Array
from sightcheck.kernels.compiler import kernel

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


class Network(NamedTuple):
    """In both layers, the last row is the bias. The last output stands for pixels that a labeller would leave out."""

    hidden: Array
    output: Array


@kernel
def describe_cells(cells: Array, inputs: Array) -> None:
    """From [FEATURES + 1, rows, columns] to the network's inputs, [rows * columns, INPUTS].

    Features are also given relative to the frame's own mean and spread, which undoes much of what a fault does to them.
    """
    _, rows, columns = cells.shape
    for feature in range(FEATURES):
        plane = cells[feature].ravel()
        mean, spread = plane.mean(), plane.std()
        for cell in range(len(plane)):
            inputs[cell, feature] = plane[cell]
            inputs[cell, RELATIVE + feature] = (plane[cell] - mean) / (spread + 0.3)
        if feature < LEADING:
            inputs[:, WHOLE + feature], inputs[:, WHOLE + LEADING + feature] = mean, math.log(spread + 0.1)

    areas = np.zeros((rows + 1, columns + 1, LEADING), np.float32)  # sums over all cells above and to the left
    for row in range(rows):
        for column in range(columns):
            for feature in range(LEADING):
                around = areas[row, column + 1, feature] + areas[row + 1, column, feature] - areas[row, column, feature]
                areas[row + 1, column + 1, feature] = around + inputs[row * columns + column, RELATIVE + feature]
    for cell in range(rows * columns):
        row, column = divmod(cell, columns)
        for box in range(len(BOXES)):
            top, bottom = min(max(row + BOXES[box, 0], 0), rows), min(max(row + BOXES[box, 1] + 1, 0), rows)
            left, right = max(column + BOXES[box, 2], 0), min(column + BOXES[box, 3] + 1, columns)
            share = np.float32(1 / max((bottom - top) * (right - left), 1))
            for feature in range(LEADING):
                lower = areas[bottom, right, feature] - areas[bottom, left, feature]
                upper = areas[top, right, feature] - areas[top, left, feature]
                inputs[cell, AROUND + box * LEADING + feature] = (lower - upper) * share


@kernel
def _apply_layer(inputs: Array, layer: Array, outputs: Array) -> None:
    """Takes four inputs at a time, which spares most trips to memory, so their number is a multiple of four."""
    for index in range(len(outputs)):
        outputs[index] = layer[-1, index]
    for at in range(0, len(inputs), 4):
        first, second, third, fourth = inputs[at], inputs[at + 1], inputs[at + 2], inputs[at + 3]
        for index in range(len(outputs)):
            pair = first * layer[at, index] + second * layer[at + 1, index]
            outputs[index] += pair + third * layer[at + 2, index] + fourth * layer[at + 3, index]


@kernel
def give_opinions(inputs: Array, network: Network, opinions: Array) -> None:
    """One row a cell: a probability for each class if the cell has a label, and last the chance that it has one."""
    hidden = np.empty(HIDDEN, np.float32)
    for cell in range(len(inputs)):
        opinion = opinions[cell]
        _apply_layer(inputs[cell], network.hidden, hidden)
        for unit in range(len(hidden)):
            hidden[unit] = max(hidden[unit], np.float32(0))
        _apply_layer(hidden, network.output, opinion)
        top, total = opinion[:-1].max(), np.float32(0)
        for index in range(len(opinion) - 1):
            opinion[index] = math.exp(opinion[index] - top)
            total += opinion[index]
        for index in range(len(opinion) - 1):
            opinion[index] /= total
        opinion[-1] = total / (total + math.exp(min(opinion[-1] - top, 20)))
