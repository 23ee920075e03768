"""What a window keeps of each frame, and its counts by scene and by class."""

import math
from typing import NamedTuple

from sightcheck.kernels import invariants, pictures
from sightcheck.kernels.compiler import Array, kernel
from sightcheck.kernels.moments import Slide, slide_moments
from sightcheck.kernels.scenes import RANK, SCENE
from sightcheck.kernels.vectors import dot

EMBEDDING_AXES, SHIFT_AXES = 32, 16

# Columns of a row. The window keeps second moments of those before PROBABILITY, and sums of the rest.
ONE, EMBEDDING = 0, 1
PROBABILITY, DOUBT, UNEASE, OUTSIDE, BLANK, LOOKS = range(EMBEDDING + EMBEDDING_AXES, 7 + EMBEDDING_AXES)
LOOK_COUNT = pictures.FINGERPRINT
RESIDUAL = LOOKS + LOOK_COUNT
BROKEN = RESIDUAL + SHIFT_AXES
ROW_COLUMNS = BROKEN + len(invariants.NAMES)

PREDICTED, RIGHT, MISSED = range(3)
"""Columns of the sums by class: where it was predicted, where that was right, and where it was true but missed."""
SUM_STEPS = 2.0**24
"""On this grid those sums are exact, like the moments."""


class Axes(NamedTuple):
    embedding: Array
    """The main axes of the clean embeddings, for the Fréchet distance."""
    shift: Array
    """The directions in which edits move the residual most. Clean frames have unit variance along each."""


class Evidence(NamedTuple):
    """One row a frame."""

    probability: Array
    unease: Array
    outside: Array
    blank: Array
    features: Array
    residual: Array
    looks: Array
    broken: Array


class Parts(NamedTuple):
    """How frames divide among classes: one row a frame, with as many entries as the task needs."""

    classes: Array
    shares: Array
    """Each entry's share of all that the frame predicts, of all that it gets right, and of all that it misses."""


class Counts(NamedTuple):
    scenes: Array
    classes: Array
    amounts: Array
    """These three are rings, like that of the moments."""
    by_class: Array
    """In frames. The last row takes frames without a class."""
    scene_pairs: Array
    """Ordered pairs of frames in the same scene, each frame with itself included."""


@kernel
def look_scores(looks: Array, scores: Array) -> None:
    """Faults scale the first four looks, so it is their logarithms that a window averages."""
    for look in range(LOOK_COUNT):
        scores[look] = math.log(looks[look] + pictures.ONE_LEVEL) if look < pictures.FLAT_SHARE else looks[look]


@kernel
def make_rows(evidence: Evidence, axes: Axes, rows: Array) -> None:
    for frame in range(len(rows)):
        row, looks, probability = rows[frame], evidence.looks[frame], evidence.probability[frame]
        embedding = evidence.features[frame, evidence.features.shape[1] - axes.embedding.shape[1] :]
        row[ONE] = 1
        for axis in range(EMBEDDING_AXES):
            row[EMBEDDING + axis] = dot(embedding, axes.embedding[axis])
        row[PROBABILITY] = probability
        row[DOUBT] = probability * (1 - probability)
        row[UNEASE] = evidence.unease[frame]
        row[OUTSIDE] = evidence.outside[frame]
        row[BLANK] = evidence.blank[frame]
        look_scores(looks, row[LOOKS:RESIDUAL])
        for axis in range(SHIFT_AXES):
            row[RESIDUAL + axis] = dot(evidence.residual[frame], axes.shift[axis])
        for invariant in range(evidence.broken.shape[1]):
            row[BROKEN + invariant] = evidence.broken[frame, invariant]


@kernel
def _count_frame(slot: int, sign: int, fellows: int, counts: Counts) -> None:
    counts.scene_pairs[0] += sign * (2 * fellows + 1)
    for entry in range(counts.classes.shape[1]):
        for column in PREDICTED, RIGHT, MISSED:
            counts.by_class[counts.classes[slot, entry], column] += sign * counts.amounts[slot, entry, column]


@kernel
def _frames_of(scene: int, scenes: Array) -> int:
    frames = 0
    for slot in range(len(scenes)):
        frames += scenes[slot] == scene
    return frames


@kernel
def slide_counts(parts: Parts, probability: Array, places: Array, slide: Slide, counts: Counts) -> None:
    """The counterpart of `slide_moments`."""
    for frame in range(slide.start, min(slide.new_start, slide.stop)):
        slot = frame % len(counts.scenes)
        scene, counts.scenes[slot] = counts.scenes[slot], 0
        _count_frame(slot, -1, _frames_of(scene, counts.scenes), counts)
    for frame in range(max(slide.stop, slide.new_start), slide.stop + len(probability)):
        slot, row = frame % len(counts.scenes), frame - slide.stop
        place = places[row]
        # A window from which nothing has left can be longer than its ring, but there the rank tells.
        fellows = place[RANK] - 1 if slide.new_start == 0 else _frames_of(place[SCENE], counts.scenes)
        counts.scenes[slot] = place[SCENE]
        for entry in range(parts.classes.shape[1]):
            counts.classes[slot, entry] = parts.classes[row, entry]
            for column, whole in (PREDICTED, 1.0), (RIGHT, probability[row]), (MISSED, 1 - probability[row]):
                amount = whole * parts.shares[row, entry, column]
                counts.amounts[slot, entry, column] = round(amount * SUM_STEPS) / SUM_STEPS
        _count_frame(slot, 1, fellows, counts)


@kernel
def slide_window(
    rows: Array,
    parts: Parts,
    probability: Array,
    places: Array,
    cursor: Array,
    ring: Array,
    products: Array,
    counts: Counts,
) -> None:
    """`cursor` holds the fields of a `Slide`."""
    slide = Slide(cursor[0], cursor[1], cursor[2])
    slide_moments(rows, slide, ring, products)
    slide_counts(parts, probability, places, slide, counts)
