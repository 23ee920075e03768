"""A segmenter's temperatures: one, one for each cluster of pictures, or one for each pixel.

The last is Local Temperature Scaling (Ding, Han, Liu and Niethammer, 2021): nine small convolutions in a gated tree.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy import float32

from sightcheck.kernels.arrays import Array
from sightcheck.kernels.compiler import shared

SIDE, DILATION = 5, 2
REACH = SIDE // 2 * DILATION
LEAVES, GATES = 4, 4
IMAGE_LEAF = LEAVES + GATES
"""The convolutions of the logits are the leaves and then the gates. That of the image comes last."""
COLDEST, HOTTEST = 0.05, 1e4


class Temperatures(NamedTuple):
    """A calibrator. It has a tree, or else one level or more."""

    levels: Array
    centres: Array
    """For each level, the taps of the pictures that it suits."""
    tap_weights: Array
    logit_weights: Array
    """[classes, SIDE, SIDE, IMAGE_LEAF], with no classes if there is no tree."""
    image_weights: Array
    """[3, SIDE, SIDE], for bytes."""
    biases: Array


def one_temperature(level: float, taps: int) -> Temperatures:
    shapes = (1, taps), (taps,), (0, SIDE, SIDE, IMAGE_LEAF), (3, SIDE, SIDE), (IMAGE_LEAF + 1,)
    return Temperatures(np.array([level], float32), *(np.zeros(shape, float32) for shape in shapes))


@shared
def distance_to_centre(taps: Array, table: Temperatures, cluster: int) -> float32:
    total = float32(0)
    for tap in range(len(taps)):
        gap = (taps[tap] - table.centres[cluster, tap]) * table.tap_weights[tap]
        total += gap * gap
    return total


@shared
def nearest_level(distances: Array, table: Temperatures) -> float32:
    nearest = 0
    for cluster in range(1, len(table.levels)):
        if distances[cluster] < distances[nearest]:
            nearest = cluster
    return float32(table.levels[nearest])


@shared
def reflected(index: int, length: int) -> int:
    index = abs(index)
    return max(0, min(index, 2 * length - 2 - index))


@shared
def image_index(index: int, length: int, image_length: int) -> int:
    """The image's row or column in the middle of one of the logits'."""
    return (2 * index + 1) * image_length // (2 * length)


@shared
def _blend(gate: float32, first: float32, second: float32) -> float32:
    return second + (first - second) / (float32(1) + float32(math.exp(min(-gate, float32(80)))))


@shared
def tree_temperature(sums: Array) -> float32:
    """From the nine convolutions with their biases, which hold the paper's added ones."""
    of_logits = _blend(sums[6], _blend(sums[4], sums[0], sums[1]), _blend(sums[5], sums[2], sums[3]))
    return min(max(_blend(sums[7], sums[IMAGE_LEAF], of_logits), float32(COLDEST)), float32(HOTTEST))
