"""The rate alarm of rare classes: a sequential test in which each scene is one observation.

A class's predictions are its hits, and those that reach a set confidence are clear. False hits are seldom clear, so the
clear ones tell how many of the others are real. A CUSUM weighs both usual rates against what they would be if most real
ones were lost. Hits that only become less clear, or false ones that cease, are then no evidence.
"""

import math
from typing import NamedTuple

from sightcheck.kernels.arrays import Array
from sightcheck.kernels.compiler import borrowing_kernel, kernel, shared
from sightcheck.kernels.scenes import SCENE

LOST = 0.9
EVIDENCE = 15.0
"""The log likelihood ratio that switches the alarm."""
HORIZON_HITS = 60
"""A live stream's sums fade by a factor of e over as many scenes as should hold this many of the class."""
LEAST_CLEAR, LEAST_SCENES, ENOUGH_CLEAR = 6, 300, 100
"""What a camera must show before its own rate is tested, and when it has shown enough."""
PRIOR_SCENES = 500
"""How many of a camera's scenes the unclear rate from export is worth."""
BURST_SCENES = 30
"""Hits so near each other may be one part or one batch. The more of them there are, the less each scene tells."""
DOMINANT = 0.8
"""A camera has rare classes if one class takes this share of its scenes."""

SCENES, HITS, CLEAR, PAIRS = range(4)
TRACE, WEIGHT, RAISED = range(3)


class Expected(NamedTuple):
    """What export measured, [classes] each."""

    class_index: Array
    clear_confidence: Array
    clear_share: Array
    """Of the right predictions."""
    rate: Array
    real_rate: Array
    """The low end of the rate of right predictions. 0 if no share was stated."""
    false_clear_rate: Array
    needs_dominant: bool
    """Whether the classes are watched only on a camera that shows them to be rare."""
    rolling: bool


class RareSums(NamedTuple):
    """One row a class. The first four hold sums, by `SCENES`, `HITS`, `CLEAR` and for two of them `PAIRS`."""

    scene: Array
    """Over the newest scene's frames."""
    recent: Array
    usual: Array
    """Over the scenes in which the camera has shown its own rates."""
    pending: Array
    """Over those since the test became suspicious. They join `usual` if that passes, so no collapse is learnt."""
    test: Array
    newest_scene: Array


@shared
def is_rare(row: int, expected: Expected, sums: RareSums) -> bool:
    if not expected.needs_dominant:
        return True
    for other in range(len(expected.class_index)):
        if other != row and sums.usual[other, HITS] >= DOMINANT * max(sums.usual[other, SCENES], LEAST_SCENES):
            return True
    return bool(sums.test[row, RAISED])


@kernel
def _burstiness(usual: Array) -> float:
    """The variance of the count of clear hits over its mean, which is 1 if they come independently."""
    by_chance = usual[CLEAR] ** 2 / max(usual[SCENES], 1) * BURST_SCENES
    return float(max(1.0, 1 + 2 * (usual[PAIRS] - by_chance) / max(usual[CLEAR], 1)))


@kernel
def _real_clear_rate(row: int, expected: Expected, sums: RareSums) -> float:
    """Its low end. Unless a share was stated, the camera may never see the class, and must first show it."""
    if expected.real_rate[row]:
        return float(expected.real_rate[row] * expected.clear_share[row])
    usual = sums.usual[row]
    real = usual[CLEAR] - usual[SCENES] * expected.false_clear_rate[row]
    burstiness = _burstiness(usual)
    if real < LEAST_CLEAR * burstiness or usual[SCENES] < LEAST_SCENES or not is_rare(row, expected, sums):
        return 0.0
    low = max(real - math.sqrt(usual[CLEAR] * burstiness), real / 2) / usual[SCENES]
    return float(min(low, expected.rate[row] * expected.clear_share[row]))


@kernel
def _evidence(hits: float, usual: float, real: float) -> float:
    """For a loss of real ones, from one scene's hits."""
    return hits * math.log(1 - LOST * real / usual) + LOST * real if real > 0 else 0.0


@kernel
def _test(row: int, expected: Expected, sums: RareSums) -> None:
    scene, usual, test = sums.scene[row], sums.usual[row], sums.test[row]
    clear, share = _real_clear_rate(row, expected, sums), expected.clear_share[row]
    # Export counted few false ones, and too many would raise false alarms, so the camera must show them too.
    false = min(expected.false_clear_rate[row], max(0.0, usual[CLEAR] / max(usual[SCENES], 1) - clear))
    evidence = _evidence(scene[CLEAR], clear + false, clear)
    if test[RAISED]:  # more false hits are no recovery
        evidence = -evidence
    else:
        prior = PRIOR_SCENES if expected.real_rate[row] else 0
        unclear = (usual[HITS] - usual[CLEAR] + prior * (expected.rate[row] - clear)) / max(usual[SCENES] + prior, 1)
        evidence += _evidence(scene[HITS] - scene[CLEAR], unclear, min(unclear, clear * (1 - share) / share))
    test[WEIGHT] = max(0.0, test[WEIGHT] + evidence / _burstiness(usual))
    if test[WEIGHT] > EVIDENCE:
        test[WEIGHT], test[RAISED] = 0, 1 - test[RAISED]


@kernel
def _close_scene(row: int, expected: Expected, sums: RareSums) -> None:
    scene, usual, pending, test = sums.scene[row], sums.usual[row], sums.pending[row], sums.test[row]
    rate = min(expected.rate[row], (usual[HITS] + 1) / (usual[SCENES] + 1))
    fading = 1 - expected.rolling * (expected.rate[row] if expected.real_rate[row] else rate) / HORIZON_HITS
    frames = scene[SCENES]
    for column in range(PAIRS):
        scene[column] /= frames
        sums.recent[row, column] = fading * sums.recent[row, column] + scene[column]
        pending[column] += scene[column]
    pending[PAIRS] += scene[CLEAR] * test[TRACE]
    test[TRACE] = test[TRACE] * (1 - 1 / BURST_SCENES) + scene[CLEAR]
    _test(row, expected, sums)
    is_learning = usual[CLEAR] < ENOUGH_CLEAR * _burstiness(usual) or usual[SCENES] < 10 * LEAST_SCENES
    for column in range(len(pending)):
        if not test[WEIGHT]:
            usual[column] += pending[column] * (is_learning and not test[RAISED])
            pending[column] = 0
    for column in range(PAIRS):
        scene[column] = 0


@borrowing_kernel
def update_rare(prediction: Array, confidence: Array, positions: Array, expected: Expected, sums: RareSums) -> None:
    for frame in range(len(prediction)):
        number = positions[frame, SCENE]
        if number < sums.newest_scene[0]:  # a scene that returns, such as the empty belt, has been counted
            continue
        for row in range(len(expected.class_index)):
            scene = sums.scene[row]
            if number > sums.newest_scene[0] and scene[SCENES]:
                _close_scene(row, expected, sums)
            is_hit = prediction[frame] == expected.class_index[row]
            scene[SCENES] += 1
            scene[HITS] += is_hit
            scene[CLEAR] += is_hit and confidence[frame] >= expected.clear_confidence[row]
        sums.newest_scene[0] = number
