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
from sightcheck.kernels.boxes import CLASS, NOT_FINITE, SCORE, Suppression
from sightcheck.kernels.compiler import borrowing_kernel, kernel
from sightcheck.kernels.invariants import ALGORITHM, ALLOWED_CLASS, NO_CLASS, NOTHING_SEEN
from sightcheck.kernels.judge import Judge, judge_frames
from sightcheck.kernels.links import REPEATS, Links, freshness, link_boxes, no_links
from sightcheck.kernels.misses import CENSUS_COLUMNS, UNSPENT, USUAL_OBJECTS, correct_by_usual, measure_misses
from sightcheck.kernels.pictures import CONTRAST, GRAIN, SHARPNESS, THUMBNAIL
from sightcheck.kernels.scenes import SCENE, FeatureScaler, standardise
from sightcheck.kernels.vectors import dot
from sightcheck.kernels.window import MISSED, PREDICTED, RIGHT

BOX_PAIRS, OBJECT_PAIRS, DAMAGE, BLIND_FRAMES = range(FURTHER_AMOUNTS := 4)
"""The further amounts. The first two count ordered pairs that share their fate, each one with itself included."""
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


class JudgedBoxes(NamedTuple):
    """Buffers with one row a frame. The first two are read, and the rest written."""

    allowed: Array
    """[frames, classes]."""
    within_limits: Array
    """[frames, MAX_BOXES]: whether the rules allow the box's place and size."""
    reported: Array
    """How many boxes reach the threshold."""
    breaks_rule: Array
    probability: Array
    """[frames, MAX_BOXES]."""
    amounts: Array
    """[frames, scored classes, 3]."""
    further: Array
    prediction: Array
    confidence: Array
    """These two are the best box's."""
    f1: Array
    out_of_range: Array
    observed_f1: Array
    positions: Array
    """These two are of the alarm's present observation, which stands in a scene's place."""


@kernel
def judge_boxes(
    tables: BoxTables,
    judge: Judge,
    entries: Array,
    memory: BoxMemory,
    judged: JudgedBoxes,
    all_boxes: Array,
    counts: Array,
    taps: Array,
    image_stats: Array,
    frame: int,
) -> None:
    """`entries` gives each scored class its row of the amounts. A frame to which the model is blind gets an F1 of 0."""
    count, stats, features = max(counts[frame], 0), image_stats[frame], np.empty_like(taps[frame])
    boxes, probability = all_boxes[frame, :count], judged.probability[frame, :count]
    around, signals = np.empty((1, CONTEXT_SIGNALS), np.float32), np.empty((count, BOX_SIGNALS), np.float32)
    link_boxes(boxes, stats[THUMBNAIL:], memory.links)
    standardise(taps[frame], tables.survival.scaler, features)
    survival_odds = tables.survival.bias + dot(features, tables.survival.weights)
    follow_context(boxes, memory.links.rows, survival_odds, tables.usual.context, memory.context, around[0])
    read_boxes(boxes, tables.threshold, tables.ghosts, around[0], signals)
    judge_frames(signals, judge, probability, np.empty(count, np.bool_))
    unseen, survival = np.empty(1), around[0, MEAN_SURVIVAL]
    judge_frames(around, tables.unseen, unseen, judged.out_of_range[frame:])
    _answer(boxes, counts[frame] != NOT_FINITE, tables.threshold, judged, frame)

    seen, reported, is_likely = 0.0, judged.reported[frame], False
    for index in range(count):
        seen, is_likely = seen + probability[index], is_likely | (probability[index] >= LIKELY)
    damage = min(max((SOUND - survival) / (SOUND - BLINDING), 0.0), 1.0)
    memory.quiet_frames[0] = 0 if is_likely or (reported and damage) else memory.quiet_frames[0] + 1
    is_empty = memory.quiet_frames[0] >= LINGERING
    stands_for = 1 / (1 - unseen[0])
    stands_for *= correct_by_usual(0.0 if is_empty else seen * stands_for, survival, memory.census)
    counted, stands_for = (reported, 1.0) if is_empty else (count, stands_for)
    hits, tries, new_objects = _add_up(boxes[:counted], stands_for, entries, memory, judged, frame)
    if is_empty:  # a doubtful box now and then is no reason to page anyone
        hits = tries = new_objects = 0.0
    judged.positions[frame, SCENE], judged.observed_f1[frame] = _observe(hits, tries, new_objects, memory.observation)
    is_blind = is_empty and damage == 1 and _is_poor(stats, tables.usual.image_stats)
    judged.f1[frame], judged.further[frame, DAMAGE] = 0 if is_blind else (hits + BENEFIT) / (tries + BENEFIT), damage


@kernel
def _answer(boxes: Array, is_finite: bool, threshold: float, judged: JudgedBoxes, frame: int) -> None:
    """What the frame reports, and what the rules say of it."""
    reported, breaks_rule = 0, False
    for index, box in enumerate(boxes):
        is_possible = judged.within_limits[frame, index] and judged.allowed[frame, int(box[CLASS])]
        judged.probability[frame, index] *= is_possible
        if box[SCORE] >= threshold:
            reported, breaks_rule = reported + 1, breaks_rule or not is_possible
    judged.reported[frame], judged.breaks_rule[frame] = reported, breaks_rule
    judged.prediction[frame] = int(boxes[0, CLASS]) if reported else NOTHING_SEEN if is_finite else NO_CLASS
    judged.confidence[frame] = boxes[0, SCORE] if reported else 0


@kernel
def _is_poor(stats: Array, usual: Array) -> bool:
    is_dull = POOR * stats[CONTRAST] < usual[CONTRAST] or POOR * stats[SHARPNESS] < usual[SHARPNESS]
    return bool(is_dull or stats[GRAIN] > POOR * usual[GRAIN])


@kernel
def _add_up(
    boxes: Array, stands_for: float, entries: Array, memory: BoxMemory, judged: JudgedBoxes, frame: int
) -> tuple[float, float, float]:
    """Each right box, faint or not, `stands_for` so many objects.

    Gives the two sums of an F1 in which a box fades as it stands still, and the number of new objects.
    """
    amounts, further, reported = judged.amounts[frame], judged.further[frame], judged.reported[frame]
    amounts[:] = further[:] = 0
    memory.census[UNSPENT] *= 1 - 1 / SPAN
    hits = tries = new_objects = 0.0
    for index in range(len(boxes)):
        link, probability, is_reported = memory.links.rows[index], judged.probability[frame, index], index < reported
        right = probability * is_reported
        missed = max(probability * stands_for - right, 0.0)
        memory.census[UNSPENT] += missed
        if is_reported:
            missed += measure_misses(link, probability, memory.census)
        row, pairs = amounts[entries[int(boxes[index, CLASS])]], 2 * link[REPEATS] - 1
        row[PREDICTED] += is_reported
        row[RIGHT] += right
        row[MISSED] += missed
        further[BOX_PAIRS] += pairs * is_reported
        further[OBJECT_PAIRS] += pairs * (right + missed)
        hits, tries = hits + freshness(link) * 2 * right, tries + freshness(link) * (is_reported + right + missed)
        new_objects += min(right + missed, 1) * (link[REPEATS] == 1)
    return hits, tries, new_objects


@kernel
def _observe(hits: float, tries: float, new_objects: float, observation: Array) -> tuple[int, float]:
    """Gives the observation's number, and its F1 so far."""
    if new_objects and observation[OBJECTS] >= OBSERVED_OBJECTS:
        observation[NUMBER] += 1
        observation[HITS:] = 0
    observation[HITS] += hits
    observation[TRIES] += tries
    observation[OBJECTS] += new_objects
    return int(observation[NUMBER]), observation[HITS] / (observation[TRIES] + 1e-9)


@borrowing_kernel
def settle_boxes(judged: JudgedBoxes, usual_objects: Array, opinions: Array, broken: Array) -> None:
    """After the invariants, each F1 becomes that of the frame's amounts. `usual_objects` is [scored classes].

    The `opinions` keep the earlier one: to it, a box fades as it stands still and an empty scene is right.
    """
    for frame in range(len(opinions)):
        amounts, further, opinions[frame] = judged.amounts[frame], judged.further[frame], judged.f1[frame]
        if not opinions[frame]:  # it is blank, blind or not finite, so whatever is there is missed
            judged.probability[frame] = 0
            further[DAMAGE] = further[BLIND_FRAMES] = 1
            for entry, row in enumerate(amounts):
                row[RIGHT], row[MISSED] = 0, usual_objects[entry]
        predicted = right = missed = 0.0
        for row in amounts:
            predicted, right, missed = predicted + row[PREDICTED], right + row[RIGHT], missed + row[MISSED]
        if predicted:
            judged.f1[frame] = 2 * right / (predicted + right + missed)
        else:  # it gets the benefit of the doubt only as far as its picture is sound
            judged.f1[frame] = (1 - further[DAMAGE]) * BENEFIT / (BENEFIT + missed)
        broken[frame, ALLOWED_CLASS] = judged.breaks_rule[frame]
        broken[frame, ALGORITHM] = judged.reported[frame] > 0 and judged.f1[frame] < 0.5
