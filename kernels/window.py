"""What a window keeps of each frame, and its counts by scene and by class."""

import math
from typing import NamedTuple

import numpy as np

from sightcheck.kernels import invariants, pictures
from sightcheck.kernels.arrays import Array
from sightcheck.kernels.compiler import borrowing_kernel, kernel
from sightcheck.kernels.moments import Slide, slide_moments
from sightcheck.kernels.scenes import RANK, SCENE, TRACK, TRACK_RANK
from sightcheck.kernels.vectors import dot

EMBEDDING_AXES, SHIFT_AXES = 32, 16

# Columns of a row. The window keeps second moments of those before PROBABILITY, and sums of the rest.
ONE, EMBEDDING = 0, 1
PROBABILITY, VARIANCE, CONFIDENCE_GAP, OUT_OF_RANGE, BLANK, IMAGE_STATS = range(
    EMBEDDING + EMBEDDING_AXES, 7 + EMBEDDING_AXES
)
IMAGE_STAT_COUNT = pictures.FINGERPRINT
RESIDUAL = IMAGE_STATS + IMAGE_STAT_COUNT
BROKEN = RESIDUAL + SHIFT_AXES
ROW_COLUMNS = BROKEN + len(invariants.NAMES)

PREDICTED, RIGHT, MISSED = range(3)
"""Columns of the sums by class: where it was predicted, where that was right, and where it was true but missed."""
SUM_STEPS, FURTHER_STEPS = 2.0**24, 2.0**16
"""On these grids those sums are exact, like the moments."""


class Axes(NamedTuple):
    embedding: Array
    """The main axes of the clean embeddings, for the Fréchet distance."""
    shift: Array
    """The directions in which edits move the residual most. Clean frames have unit variance along each."""


class Evidence(NamedTuple):
    """What a window's rows are made from, one row a frame."""

    probability: Array
    confidence_gap: Array
    out_of_range: Array
    blank: Array
    features: Array
    residual: Array
    image_stats: Array
    broken: Array


class Amounts(NamedTuple):
    """What frames add to the sums by class. A frame has as many entries as its task needs."""

    classes: Array
    """[frames, entries]."""
    amounts: Array
    """[frames, entries, 3]: the answers given, those expected to be right, and the truths expected to be missed."""
    totals: Array
    """[3]: the window leaves here the sums over all these frames and entries."""
    further: Array = np.zeros((0, 0))
    """[frames, any]: what else the task has the window add up."""


class Counts(NamedTuple):
    scenes: Array
    tracks: Array
    classes: Array
    amounts: Array
    """These four are rings of the window's frames, like that of the moments."""
    further: Array
    further_sums: Array
    by_class: Array
    """[classes + 1, 3]. The last row takes answers without a class."""
    scene_pairs: Array
    track_pairs: Array
    """Ordered pairs of frames in the same scene, and in the same track, each frame with itself included."""


@kernel
def log_image_stats(image_stats: Array, scores: Array) -> None:
    """Faults scale the first four statistics, so it is their logarithms that a window averages."""
    for stat in range(IMAGE_STAT_COUNT):
        scores[stat] = (
            math.log(image_stats[stat] + pictures.ONE_LEVEL) if stat < pictures.FLAT_SHARE else image_stats[stat]
        )


@borrowing_kernel
def make_rows(evidence: Evidence, axes: Axes, rows: Array) -> None:
    for frame in range(len(rows)):
        row, image_stats, probability = rows[frame], evidence.image_stats[frame], evidence.probability[frame]
        embedding = evidence.features[frame, evidence.features.shape[1] - axes.embedding.shape[1] :]
        row[ONE] = 1
        for axis in range(EMBEDDING_AXES):
            row[EMBEDDING + axis] = dot(embedding, axes.embedding[axis])
        row[PROBABILITY] = probability
        row[VARIANCE] = probability * (1 - probability)
        row[CONFIDENCE_GAP] = evidence.confidence_gap[frame]
        row[OUT_OF_RANGE] = evidence.out_of_range[frame]
        row[BLANK] = evidence.blank[frame]
        log_image_stats(image_stats, row[IMAGE_STATS:RESIDUAL])
        for axis in range(SHIFT_AXES):
            row[RESIDUAL + axis] = dot(evidence.residual[frame], axes.shift[axis])
        for invariant in range(evidence.broken.shape[1]):
            row[BROKEN + invariant] = evidence.broken[frame, invariant]


@kernel
def _count_frame(slot: int, sign: int, counts: Counts) -> None:
    for entry in range(counts.classes.shape[1]):
        for column in PREDICTED, RIGHT, MISSED:
            counts.by_class[counts.classes[slot, entry], column] += sign * counts.amounts[slot, entry, column]
    for column in range(len(counts.further_sums)):
        counts.further_sums[column] += sign * counts.further[slot, column]


@kernel
def _frames_of(number: int, ring: Array) -> int:
    frames = 0
    for slot in range(len(ring)):
        frames += ring[slot] == number
    return frames


@kernel
def _slide_pairs(numbers: Array, ranks: Array, slide: Slide, ring: Array, pairs: Array) -> None:
    """`numbers` and `ranks` are those of the new frames' scenes, or of their tracks."""
    for frame in range(slide.start, min(slide.new_start, slide.stop)):
        number, ring[frame % len(ring)] = ring[frame % len(ring)], 0
        pairs[0] -= 2 * _frames_of(number, ring) + 1
    for frame in range(max(slide.stop, slide.new_start), slide.stop + len(numbers)):
        row = frame - slide.stop
        # A window from which nothing has left can be longer than its ring, but there the rank tells.
        pairs[0] += 2 * (ranks[row] - 1 if slide.new_start == 0 else _frames_of(numbers[row], ring)) + 1
        ring[frame % len(ring)] = numbers[row]


@kernel
def _snap_amounts(added: Amounts) -> None:
    for column in PREDICTED, RIGHT, MISSED:
        added.totals[column] = 0
        for row in range(len(added.amounts)):
            for entry in range(added.classes.shape[1]):
                added.amounts[row, entry, column] = round(added.amounts[row, entry, column] * SUM_STEPS) / SUM_STEPS
                added.totals[column] += added.amounts[row, entry, column]


@kernel
def slide_counts(added: Amounts, positions: Array, slide: Slide, counts: Counts) -> None:
    """The counterpart of `slide_moments`."""
    _snap_amounts(added)
    _slide_pairs(positions[:, SCENE], positions[:, RANK], slide, counts.scenes, counts.scene_pairs)
    _slide_pairs(positions[:, TRACK], positions[:, TRACK_RANK], slide, counts.tracks, counts.track_pairs)
    for frame in range(slide.start, min(slide.new_start, slide.stop)):
        _count_frame(frame % len(counts.scenes), -1, counts)
    for frame in range(max(slide.stop, slide.new_start), slide.stop + len(positions)):
        slot, row = frame % len(counts.scenes), frame - slide.stop
        for entry in range(added.classes.shape[1]):
            counts.classes[slot, entry] = added.classes[row, entry]
            for column in PREDICTED, RIGHT, MISSED:
                counts.amounts[slot, entry, column] = added.amounts[row, entry, column]
        for column in range(len(counts.further_sums)):
            counts.further[slot, column] = round(added.further[row, column] * FURTHER_STEPS) / FURTHER_STEPS
        _count_frame(slot, 1, counts)


@borrowing_kernel
def slide_window(
    rows: Array,
    added: Amounts,
    positions: Array,
    ring: Array,
    products: Array,
    counts: Counts,
    start: int,
    stop: int,
    new_start: int,
) -> None:
    slide = Slide(start, stop, new_start)
    slide_moments(rows, slide, ring, products)
    slide_counts(added, positions, slide, counts)
