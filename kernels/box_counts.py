"""Judges a detector's boxes, and adds them up: those reported, those expected to be right, and the objects missed."""

import math
from typing import NamedTuple

import numpy as np

from sightcheck.kernels.arrays import Array
from sightcheck.kernels.box_signals import BOX_SIGNALS, CONTEXT_SIGNALS, CONTEXT_SUMS, follow_context, read_boxes
from sightcheck.kernels.boxes import CLASS, MAX_BOXES, SCORE, Suppression
from sightcheck.kernels.compiler import kernel
from sightcheck.kernels.judge import Judge, judge_frames
from sightcheck.kernels.links import REPEATS, Links, freshness, link_boxes, no_links
from sightcheck.kernels.pictures import THUMBNAIL
from sightcheck.kernels.scenes import FeatureScaler, standardise
from sightcheck.kernels.vectors import dot
from sightcheck.kernels.window import MISSED, PREDICTED, RIGHT

BOX_PAIRS, OBJECT_PAIRS, BLIND_FRAMES = range(FURTHER_AMOUNTS := 3)
"""The further amounts. The first two count ordered pairs that share their fate, each one with itself included."""
LINGERING, LIKELY = 30, 0.5
"""For so many frames after the last likely box, faint ones tell of missed objects. After that the scene is empty."""
OBSERVED_OBJECTS = 2.0
"""So many new objects make one observation for the alarm."""
NUMBER, HITS, TRIES, OBJECTS = range(4)
"""Of the present observation: its number, the numerator and denominator of its F1, and the new objects in it."""


class Survival(NamedTuple):
    """A logistic regression on the taps: the share of a clean picture's right boxes that this picture still gives."""

    scaler: FeatureScaler
    weights: Array
    bias: float


class BoxTables(NamedTuple):
    suppression: Suppression
    threshold: float
    survival: Survival
    usual_context: Array
    """The context's sums for a mean calibration frame."""
    unseen: Judge
    """From the context's signals, the share of the objects that have no box at all, not even a faint one."""
    usual_objects: Array
    """[classes]: how many a calibration frame has."""
    limits: Array
    """[classes, 2, 4]: the least and the most of a box's centre, width and height, as shares of the frame."""
    bias_variance: Array
    """For F1, precision and recall: what each adds to its interval for each unit of doubt."""
    observations: float
    """How many independent objects the calibration images count as."""


class BoxMemory(NamedTuple):
    """What a stream keeps from frame to frame."""

    links: Links
    context: Array
    quiet_frames: Array
    observation: Array


def empty_memory() -> BoxMemory:
    return BoxMemory(no_links(), np.zeros(CONTEXT_SUMS), np.full(1, LINGERING), np.array([0, 0, 0, OBSERVED_OBJECTS]))


class BoxFrame(NamedTuple):
    """Buffers for one frame. The first four are read, and the rest written."""

    boxes: Array
    """[MAX_BOXES, BOX_COLUMNS]."""
    is_possible: Array
    """[MAX_BOXES]: whether the rules allow the box."""
    taps: Array
    image_stats: Array
    probability: Array
    """[MAX_BOXES]."""
    amounts: Array
    """[scored classes, 3]."""
    further: Array
    out_of_range: Array
    """[1]."""


def empty_frame(boxes: Array, taps: Array, image_stats: Array, entries: int) -> BoxFrame:
    """It has room for arrays like these."""
    read = np.zeros_like(boxes), np.ones(MAX_BOXES, bool), np.zeros_like(taps), np.zeros_like(image_stats)
    return BoxFrame(*read, np.zeros(MAX_BOXES), np.zeros((entries, 3)), np.zeros(FURTHER_AMOUNTS), np.zeros(1, bool))


@kernel
def survival_of(taps: Array, survival: Survival) -> float:
    features = np.empty_like(taps)
    standardise(taps, survival.scaler, features)
    return 1 / (1 + math.exp(-survival.bias - dot(features, survival.weights)))


@kernel
def judge_boxes(
    tables: BoxTables, judge: Judge, entries: Array, memory: BoxMemory, frame: BoxFrame, count: int
) -> None:
    """`entries` gives each scored class its row of the amounts."""
    boxes, probability, links = frame.boxes[:count], frame.probability[:count], memory.links.rows
    around, signals = np.empty((1, CONTEXT_SIGNALS), np.float32), np.empty((count, BOX_SIGNALS), np.float32)
    link_boxes(boxes, frame.image_stats[THUMBNAIL:], memory.links)
    survival = survival_of(frame.taps, tables.survival)
    follow_context(boxes, links, survival, tables.usual_context, memory.context, around[0])
    read_boxes(boxes, tables.threshold, around[0], signals)
    judge_frames(signals, judge, probability, np.empty(count, np.bool_))
    unseen, is_quiet = np.empty(1), True
    judge_frames(around, tables.unseen, unseen, frame.out_of_range)
    for index in range(count):
        probability[index] *= frame.is_possible[index]
        is_quiet &= boxes[index, SCORE] < tables.threshold and probability[index] < LIKELY
    memory.quiet_frames[0] = (memory.quiet_frames[0] + 1) * is_quiet

    frame.amounts[:] = frame.further[:] = 0
    hits = tries = new_objects = 0.0
    for index in range(count if memory.quiet_frames[0] < LINGERING else 0):
        row, link = frame.amounts[entries[int(boxes[index, CLASS])]], links[index]
        is_reported = boxes[index, SCORE] >= tables.threshold
        right, objects = probability[index] * is_reported, probability[index] / (1 - unseen[0])
        row[PREDICTED] += is_reported
        row[RIGHT] += right
        row[MISSED] += objects - right
        frame.further[BOX_PAIRS] += (2 * link[REPEATS] - 1) * is_reported
        frame.further[OBJECT_PAIRS] += (2 * link[REPEATS] - 1) * objects
        hits, tries = hits + freshness(link) * 2 * right, tries + freshness(link) * (is_reported + objects)
        new_objects += min(objects, 1) * (link[REPEATS] == 1)
    _observe(memory.observation, hits, tries, new_objects)


@kernel
def _observe(observation: Array, hits: float, tries: float, new_objects: float) -> None:
    if new_objects and observation[OBJECTS] >= OBSERVED_OBJECTS:
        observation[NUMBER] += 1
        observation[HITS:] = 0
    observation[HITS] += hits
    observation[TRIES] += tries
    observation[OBJECTS] += new_objects
