"""The temperature-map kernel: from a segmenter's logits to its mask, calibrated confidence and sums by class.

Temperature, softmax, argmax and sums are taken at the logits' own resolution, and no class probabilities are stored.
"""

from typing import Any, NamedTuple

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
from sightcheck.kernels.vectors import decay

PIXELS, CONFIDENCE = range(2)
"""Columns of the sums."""
RUN = 1024
"""So many pixels are mapped together, a class at a time, so that the CPU can use vector instructions."""


Corners = tuple[Any, Any, Any, Any]
"""Of four neighbouring pixels: the upper left and right, then the lower."""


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
def rank(best: Any, top: float32, second: float32, index: Any, logit: float32) -> tuple[Any, float32, float32]:
    """The best class, its logit and the next one, once a later class is heard."""
    return max(best, index if logit > top else np.int32(0)), max(top, logit), max(second, min(top, logit))


@shared
def corners_of(planes: Array, plane: int, top: int, bottom: int, left: int, right: int) -> Corners:
    upper_left, upper_right = planes[plane, top, left], planes[plane, top, right]
    return upper_left, upper_right, planes[plane, bottom, left], planes[plane, bottom, right]


@shared
def agree(classes: Corners) -> bool:
    """Between four pixels that agree, no other class can win."""
    return bool((classes[0] == classes[1]) & (classes[0] == classes[2]) & (classes[0] == classes[3]))


@shared
def between(corners: Corners, down: float32, across: float32) -> float32:
    upper, lower = corners[0] + across * (corners[1] - corners[0]), corners[2] + across * (corners[3] - corners[2])
    return float32(upper + down * (lower - upper))


@kernel
def _map_run(logits: Array, first: int, temperatures: Array, classes: Array, margins: Array, confidence: Array) -> None:
    """`logits` is [classes, pixels], and the others hold its pixels from the `first` on."""
    best, (top, second, scale, total) = np.zeros(len(classes), np.int32), np.empty((4, len(classes)), float32)
    for pixel in range(len(classes)):
        top[pixel], second[pixel], scale[pixel], total[pixel] = -np.inf, -np.inf, float32(1) / temperatures[pixel], 0
    for index in range(len(logits)):
        line, own = logits[index, first:], np.int32(index)
        for pixel in range(len(classes)):
            best[pixel], top[pixel], second[pixel] = rank(best[pixel], top[pixel], second[pixel], own, line[pixel])
    for index in range(len(logits)):
        line = logits[index, first:]
        for pixel in range(len(classes)):
            total[pixel] += decay((line[pixel] - top[pixel]) * scale[pixel]) + line[pixel] * float32(0)
    for pixel in range(len(classes)):
        classes[pixel], margins[pixel] = best[pixel], top[pixel] - second[pixel]
        confidence[pixel] = float32(1) / total[pixel]


@kernel
def _map_frame(logits: Array, maps: Maps, frame: int) -> None:
    temperatures, classes = maps.temperatures[frame].reshape(-1), maps.classes[frame].reshape(-1)
    margins, confidence, sums = maps.margins[frame].reshape(-1), maps.confidence[frame].reshape(-1), maps.sums[frame]
    for first in range(0, len(classes), RUN):
        _map_run(logits, first, temperatures[first:], classes[first : first + RUN], margins[first:], confidence[first:])
    sums[:] = 0
    for pixel in range(len(classes)):
        sums[classes[pixel], PIXELS] += 1
        sums[classes[pixel], CONFIDENCE] += confidence[pixel]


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
def _starts(places: Array, length: int) -> Array:
    """For each of the logits' rows or columns, the first of the mask's that lies at it or beyond. Last, how many."""
    starts, place = np.empty(length + 1, np.uint32), 0
    for index in range(length + 1):
        while place < len(places) and places[place] < index:
            place += 1
        starts[index] = place
    return starts


@shared
def _contenders(logits: Array, top: int, bottom: int, left: int, right: int, indices: Array, corners: Array) -> int:
    """Lists and counts the classes that may win between four pixels: no other's worst corner beats their best."""
    least, count = float32(-np.inf), 0
    for index in range(len(logits)):
        least = max(least, min(corners_of(logits, index, top, bottom, left, right)))
    for index in range(len(logits)):
        own = corners_of(logits, index, top, bottom, left, right)
        indices[count], (corners[count, 0], corners[count, 1], corners[count, 2], corners[count, 3]) = index, own
        count += max(own) >= least
    return count


@kernel
def _upsample(logits: Array, classes: Array, frame: int, upsampling: Upsampling, mask: Array) -> None:
    """The argmax of a frame's logits, read bilinearly."""
    (rows, columns), (_, height, width) = upsampling, classes.shape
    row_starts, column_starts, lefts = _starts(rows, height), _starts(columns, width), columns.astype(np.uint32)
    nearest = np.empty(len(columns), np.uint8)
    indices, corners = np.empty(len(logits), np.uint8), np.empty((len(logits), 4), float32)
    for top in range(height):
        own_rows, bottom = range(row_starts[top], row_starts[top + 1]), min(top + 1, height - 1)
        for column in range(len(columns)):
            nearest[column] = classes[frame, top, lefts[column]]
        for row in own_rows:
            for column in range(len(columns)):
                mask[row, column] = nearest[column]
        for left in range(width):
            right = min(left + 1, width - 1)
            if agree(corners_of(classes, frame, top, bottom, left, right)):
                continue
            count = _contenders(logits, top, bottom, left, right, indices, corners)
            for row in own_rows:
                for column in range(column_starts[left], column_starts[left + 1]):
                    down, across = rows[row] - float32(top), columns[column] - float32(left)
                    best, highest = 0, float32(-np.inf)
                    for place in range(count):
                        own = corners[place, 0], corners[place, 1], corners[place, 2], corners[place, 3]
                        logit = between(own, down, across)
                        best, highest = indices[place] if logit > highest else best, max(logit, highest)
                    mask[row, column] = best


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
        for row in range(height):
            if has_tree:
                _convolve_row(logits[frame], images[frame], row, table, columns, sums)
                for column in range(width):
                    maps.temperatures[frame, row, column] = tree_temperature(sums[:, column])
            else:
                maps.temperatures[frame, row] = level
        _map_frame(logits[frame].reshape(-1, height * width), maps, frame)
        if maps.mask.size == maps.classes.size:
            mask, classes = maps.mask[frame].reshape(-1), maps.classes[frame].reshape(-1)
            for pixel in range(len(mask)):
                mask[pixel] = classes[pixel]
        else:
            _upsample(logits[frame], maps.classes, frame, upsampling, maps.mask[frame])
