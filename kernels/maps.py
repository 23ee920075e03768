"""The temperature-map kernel: from a segmenter's logits to its mask, calibrated confidence and sums by class.

Temperature, softmax, argmax and sums are one pass at the logits' own resolution, which stores no class probabilities.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy import float32

from sightcheck.kernels.arrays import Array
from sightcheck.kernels.compiler import kernel, shared
from sightcheck.kernels.temperatures import (
    DILATION,
    IMAGE_LEAF,
    REACH,
    SIDE,
    Temperatures,
    distance_to_centre,
    image_index,
    nearest_level,
    reflected,
    tree_temperature,
)

PIXELS, CONFIDENCE = range(2)
"""Columns of the sums."""


class Upsampling(NamedTuple):
    """Where each row and each column of the mask lies among those of the logits."""

    rows: Array
    columns: Array


class Maps(NamedTuple):
    """One row a frame. The first four are at the logits' resolution."""

    classes: Array
    margins: Array
    """The best logit's lead over the next."""
    temperatures: Array
    confidence: Array
    sums: Array
    """For each class, its pixels and their summed confidence. Logits that are not finite make that NaN."""
    mask: Array
    """The model's own prediction, at the input's size."""


def empty_maps(logits: Array, upsampling: Upsampling) -> Maps:
    frames, classes, height, width = logits.shape
    coarse = (frames, height, width)
    return Maps(
        classes=np.zeros(coarse, np.uint8),
        margins=np.zeros(coarse, float32),
        temperatures=np.zeros(coarse, float32),
        confidence=np.zeros(coarse, float32),
        sums=np.zeros((frames, classes, 2)),
        mask=np.zeros((frames, len(upsampling.rows), len(upsampling.columns)), np.uint8),
    )


@shared
def map_pixel(logits: Array, frame: int, row: int, column: int, temperature: float32, maps: Maps) -> None:
    best, top, second, check = 0, logits[frame, 0, row, column], float32(-np.inf), float32(0)
    for index in range(1, logits.shape[1]):
        logit = logits[frame, index, row, column]
        best, top, second = index if logit > top else best, max(top, logit), max(second, min(top, logit))
    total, scale = float32(0), float32(1) / temperature
    for index in range(logits.shape[1]):
        logit = logits[frame, index, row, column]
        total += float32(math.exp((logit - top) * scale))
        check += logit * float32(0)
    maps.classes[frame, row, column] = best
    maps.margins[frame, row, column] = top - second
    maps.temperatures[frame, row, column] = temperature
    maps.confidence[frame, row, column] = float32(1) / total + check


@shared
def class_between(logits: Array, row: float32, column: float32) -> int:
    """The argmax of one frame's logits, read bilinearly."""
    top, left, best = int(row), int(column), 0
    bottom, right = top + (row > top), left + (column > left)
    down, across, highest = row - float32(top), column - float32(left), float32(-np.inf)
    for index in range(len(logits)):
        upper = logits[index, top, left] + across * (logits[index, top, right] - logits[index, top, left])
        lower = logits[index, bottom, left] + across * (logits[index, bottom, right] - logits[index, bottom, left])
        logit = upper + down * (lower - upper)
        best, highest = index if logit > highest else best, max(logit, highest)
    return int(best)


@kernel
def _add_convolved(line: Array, weights: Array, sums: Array) -> None:
    first, second, third, fourth, fifth = weights[0], weights[1], weights[2], weights[3], weights[4]
    for column in range(len(sums)):
        near = first * line[column] + second * line[column + DILATION] + third * line[column + 2 * DILATION]
        sums[column] += near + fourth * line[column + 3 * DILATION] + fifth * line[column + 4 * DILATION]


@kernel
def _pad(line: Array) -> None:
    width = len(line) - 2 * REACH
    for step in range(1, REACH + 1):
        line[REACH - step] = line[REACH + reflected(step, width)]
        line[REACH + width - 1 + step] = line[REACH + reflected(width - 1 + step, width)]


@kernel
def _convolve_row(logits: Array, image: Array, row: int, table: Temperatures, columns: Array, sums: Array) -> None:
    """A whole row at a time, so that the CPU can use vector instructions."""
    classes, height, width = logits.shape
    line = np.empty(width + 2 * REACH, float32)
    inner = line[REACH:]
    for convolution in range(len(sums)):
        sums[convolution] = table.biases[convolution]
    for offset in range(SIDE):
        source = reflected(row + offset * DILATION - REACH, height)
        for index in range(classes):
            for column in range(width):
                inner[column] = logits[index, source, column]
            _pad(line)
            for convolution in range(IMAGE_LEAF):
                _add_convolved(line, table.logit_weights[index, offset, :, convolution], sums[convolution])
        pixels = image[image_index(source, height, len(image))]
        for channel in range(3):
            for column in range(width):
                inner[column] = pixels[columns[column], channel]
            _pad(line)
            _add_convolved(line, table.image_weights[channel, offset], sums[IMAGE_LEAF])


@kernel
def _upsample(logits: Array, classes: Array, upsampling: Upsampling, mask: Array) -> None:
    """Between four pixels that agree, no other class can win."""
    rows, columns = upsampling
    lefts, agree = columns.astype(np.uint32), np.empty(classes.shape[1], np.bool_)
    for row in range(len(rows)):
        upper, lower = classes[int(rows[row])], classes[math.ceil(rows[row])]
        for left in range(len(agree)):
            right = min(left + 1, len(agree) - 1)
            agree[left] = (upper[left] == upper[right]) & (upper[left] == lower[left]) & (upper[left] == lower[right])
        for column in range(len(columns)):
            mask[row, column] = upper[lefts[column]]
        for column in range(len(columns)):
            if not agree[lefts[column]]:
                mask[row, column] = class_between(logits, rows[row], columns[column])


@kernel
def map_frames(
    logits: Array, images: Array, taps: Array, table: Temperatures, upsampling: Upsampling, maps: Maps
) -> None:
    """`logits` is float32 [frames, classes, height, width], and `images` uint8 [frames, rows, columns, 3]."""
    frames, _, height, width = logits.shape
    has_tree, sums = len(table.logit_weights) > 0, np.empty((IMAGE_LEAF + 1, width), float32)
    columns = np.array([image_index(column, width, images.shape[2]) for column in range(width)], np.uint32)
    for frame in range(frames):
        distances = np.array([distance_to_centre(taps[frame], table, c) for c in range(len(table.centres))])
        level = nearest_level(distances, table)
        maps.sums[frame] = 0
        for row in range(height):
            if has_tree:
                _convolve_row(logits[frame], images[frame], row, table, columns, sums)
            for column in range(width):
                map_pixel(logits, frame, row, column, tree_temperature(sums[:, column]) if has_tree else level, maps)
                best = maps.classes[frame, row, column]
                maps.sums[frame, best, PIXELS] += 1
                maps.sums[frame, best, CONFIDENCE] += maps.confidence[frame, row, column]
        if maps.mask.size == maps.classes.size:
            maps.mask[frame] = maps.classes[frame]
        else:
            _upsample(logits[frame], maps.classes[frame], upsampling, maps.mask[frame])
