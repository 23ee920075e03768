"""Judges a detector's boxes, and adds them up: those reported, those expected to be right, and the objects missed."""

from typing import NamedTuple

import numpy as np

from sightcheck.kernels.arrays import Array
from sightcheck.kernels.box_signals import (
    BOX_SIGNALS,
    CONTEXT_SIGNALS,
    CONTEXT_SUMS,
    MEAN_SURVIVAL,
    SPAN,
    follow_context,
    read_boxes,
)
from sightcheck.kernels.boxes import CLASS, MAX_BOXES, SCORE, Suppression
from sightcheck.kernels.compiler import kernel
from sightcheck.kernels.judge import Judge, judge_frames
from sightcheck.kernels.links import REPEATS, Links, freshness, link_boxes, no_links
from sightcheck.kernels.misses import CENSUS_COLUMNS, UNSPENT, USUAL_OBJECTS, correct_by_usual, measure_misses
from sightcheck.kernels.pictures import CONTRAST, GRAIN, SHARPNESS, THUMBNAIL
from sightcheck.kernels.scenes import FeatureScaler, standardise
from sightcheck.kernels.vectors import dot
from sightcheck.kernels.window import MISSED, PREDICTED, RIGHT

BOX_PAIRS, OBJECT_PAIRS, DAMAGE, BLIND_FRAMES = range(FURTHER_AMOUNTS := 4)
"""The further amounts. The first two count ordered pairs that share their fate, each one with itself included."""
FRAME_F1, OBSERVATION, OBSERVED_F1, OUT_OF_RANGE = range(4)
"""Of a frame's verdict."""
NUMBER, HITS, TRIES, OBJECTS = range(4)
"""Of the alarm's present observation: its number, the two sums of its F1, and the new objects in it."""

LINGERING, LIKELY = 30, 0.5
"""For so many frames after the last likely box, faint ones tell of missed objects. After that the scene is empty."""
SOUND, BLINDING = 0.7, 0.3
"""Between these two survivals, a picture's damage rises from 0 to 1."""
POOR = 2.0
"""A model that finds nothing is blind if the damage is full, and the picture so many times as poor as usual."""
OBSERVED_OBJECTS = 2.0
"""So many new objects make one observation for the alarm."""
BENEFIT = 0.25
"""Added to both sums of a frame's F1, so that an empty frame is right, with or without a faint box."""


class Survival(NamedTuple):
    """A logistic regression on the taps: the share of a clean picture's right boxes that this picture still gives."""

    scaler: FeatureScaler
    weights: Array
    bias: float


class UsualFrame(NamedTuple):
    """What a calibration frame is like."""

    context: Array
    """What it adds to the context's sums."""
    objects: Array
    """[classes]: the mean number."""
    image_stats: Array
    """The medians."""


class BoxTables(NamedTuple):
    suppression: Suppression
    threshold: float
    survival: Survival
    usual: UsualFrame
    ghosts: Array
    unseen: Judge
    """From the context's signals, the share of the objects that have no box at all, not even a faint one."""
    limits: Array
    """[classes, 2, 4]: the least and the most of a box's centre, width and height, as shares of the frame."""
    bias_variance: Array
    """For F1, precision and recall: the estimate's variance in a fully damaged picture, against that of one answer."""
    distinct_objects: float
    """How many independent objects the calibration images count as."""


class BoxMemory(NamedTuple):
    """What a stream keeps from frame to frame."""

    links: Links
    context: Array
    census: Array
    quiet_frames: Array
    observation: Array


def empty_memory(usual: UsualFrame) -> BoxMemory:
    census, observation = np.zeros(CENSUS_COLUMNS), np.zeros(4)
    census[USUAL_OBJECTS], observation[OBJECTS] = usual.objects.sum(), OBSERVED_OBJECTS
    return BoxMemory(no_links(), np.zeros(CONTEXT_SUMS), census, np.full(1, LINGERING), observation)


class BoxFrame(NamedTuple):
    """Buffers for one frame. The first four are read, and the rest written."""

    boxes: Array
    """[MAX_BOXES, BOX_COLUMNS], in the input's pixels."""
    is_possible: Array
    """[MAX_BOXES]: whether the rules allow the box."""
    taps: Array
    image_stats: Array
    probability: Array
    """[MAX_BOXES]."""
    amounts: Array
    """[scored classes, 3]."""
    further: Array
    verdict: Array


def empty_frame(boxes: Array, taps: Array, image_stats: Array, entries: int) -> BoxFrame:
    """It has room for arrays like these."""
    read = np.zeros_like(boxes), np.ones(MAX_BOXES, bool), np.zeros_like(taps), np.zeros_like(image_stats)
    return BoxFrame(*read, np.zeros(MAX_BOXES), np.zeros((entries, 3)), np.zeros(FURTHER_AMOUNTS), np.zeros(4))


@kernel
def judge_boxes(
    tables: BoxTables, judge: Judge, entries: Array, memory: BoxMemory, frame: BoxFrame, count: int
) -> None:
    """`entries` gives each scored class its row of the amounts. A frame to which the model is blind gets an F1 of 0."""
    boxes, probability, features = frame.boxes[:count], frame.probability[:count], np.empty_like(frame.taps)
    around, signals = np.empty((1, CONTEXT_SIGNALS), np.float32), np.empty((count, BOX_SIGNALS), np.float32)
    link_boxes(boxes, frame.image_stats[THUMBNAIL:], memory.links)
    standardise(frame.taps, tables.survival.scaler, features)
    survival_odds = tables.survival.bias + dot(features, tables.survival.weights)
    follow_context(boxes, memory.links.rows, survival_odds, tables.usual.context, memory.context, around[0])
    read_boxes(boxes, tables.threshold, tables.ghosts, around[0], signals)
    judge_frames(signals, judge, probability, np.empty(count, np.bool_))
    unseen, out_of_range = np.empty(1), np.empty(1, np.bool_)
    judge_frames(around, tables.unseen, unseen, out_of_range)

    survival, seen, reported, is_likely = around[0, MEAN_SURVIVAL], 0.0, 0, False
    for index in range(count):
        probability[index] *= frame.is_possible[index]
        seen, reported = seen + probability[index], reported + (boxes[index, SCORE] >= tables.threshold)
        is_likely |= probability[index] >= LIKELY
    damage = min(max((SOUND - survival) / (SOUND - BLINDING), 0.0), 1.0)
    memory.quiet_frames[0] = 0 if is_likely or (reported and damage) else memory.quiet_frames[0] + 1
    is_empty = memory.quiet_frames[0] >= LINGERING
    stands_for = 1 / (1 - unseen[0])
    stands_for *= correct_by_usual(0.0 if is_empty else seen * stands_for, survival, memory.census)
    counted, stands_for = (reported, 1.0) if is_empty else (count, stands_for)
    hits, tries, new_objects = _add_up(counted, reported, stands_for, entries, memory, frame)
    if is_empty:  # a doubtful box now and then is no reason to page anyone
        hits = tries = new_objects = 0.0
    _observe(hits, tries, new_objects, memory.observation, frame.verdict)
    is_blind = is_empty and damage == 1 and _is_poor(frame.image_stats, tables.usual.image_stats)
    frame.verdict[FRAME_F1] = 0 if is_blind else (hits + BENEFIT) / (tries + BENEFIT)
    frame.further[DAMAGE], frame.verdict[OUT_OF_RANGE] = damage, out_of_range[0]


@kernel
def _is_poor(stats: Array, usual: Array) -> bool:
    is_dull = POOR * stats[CONTRAST] < usual[CONTRAST] or POOR * stats[SHARPNESS] < usual[SHARPNESS]
    return bool(is_dull or stats[GRAIN] > POOR * usual[GRAIN])


@kernel
def _add_up(
    count: int, reported: int, stands_for: float, entries: Array, memory: BoxMemory, frame: BoxFrame
) -> tuple[float, float, float]:
    """Each right box, faint or not, `stands_for` so many objects.

    Gives the two sums of an F1 in which a box fades as it stands still, and the number of new objects.
    """
    frame.amounts[:] = frame.further[:] = 0
    memory.census[UNSPENT] *= 1 - 1 / SPAN
    hits = tries = new_objects = 0.0
    for index in range(count):
        link, probability, is_reported = memory.links.rows[index], frame.probability[index], index < reported
        right = probability * is_reported
        missed = max(probability * stands_for - right, 0.0)
        memory.census[UNSPENT] += missed
        if is_reported:
            missed += measure_misses(link, probability, memory.census)
        row, pairs = frame.amounts[entries[int(frame.boxes[index, CLASS])]], 2 * link[REPEATS] - 1
        row[PREDICTED] += is_reported
        row[RIGHT] += right
        row[MISSED] += missed
        frame.further[BOX_PAIRS] += pairs * is_reported
        frame.further[OBJECT_PAIRS] += pairs * (right + missed)
        hits, tries = hits + freshness(link) * 2 * right, tries + freshness(link) * (is_reported + right + missed)
        new_objects += min(right + missed, 1) * (link[REPEATS] == 1)
    return hits, tries, new_objects


@kernel
def _observe(hits: float, tries: float, new_objects: float, observation: Array, verdict: Array) -> None:
    if new_objects and observation[OBJECTS] >= OBSERVED_OBJECTS:
        observation[NUMBER] += 1
        observation[HITS:] = 0
    observation[HITS] += hits
    observation[TRIES] += tries
    observation[OBJECTS] += new_objects
    verdict[OBSERVATION], verdict[OBSERVED_F1] = observation[NUMBER], observation[HITS] / (observation[TRIES] + 1e-9)
