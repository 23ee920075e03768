"""The accuracy alarm for a live stream: a sequential test in which each scene is one observation.

It is a CUSUM with a limited horizon. The alarm rises when the last k scenes, for any k up to the horizon, fall short of
the floor by enough expected errors. A short run needs many, so that a few hard scenes pass. The full horizon needs its
mean only `MARGIN` under the floor. The mirror image of that test, without the margin, clears the alarm.
"""

from typing import NamedTuple

import numpy as np

from sightcheck.kernels.arrays import Array
from sightcheck.kernels.compiler import borrowing_kernel, kernel
from sightcheck.kernels.scenes import RANK, SCENE

HORIZON = 150
EVIDENCE = 7.0
MARGIN = 0.02

RAISED, NEWEST_SCENE, SWITCH_SCENE = range(3)


class Alarm(NamedTuple):
    floor: float
    evidence: float
    scene_means: Array
    """The mean probability of each recent scene, at its number modulo the horizon."""
    state: Array


def quiet_alarm(floor: float, scatter: float = 1) -> Alarm:
    """Scenes that scatter less than one right or wrong answer does convince sooner."""
    return Alarm(floor, EVIDENCE * scatter**0.5, np.zeros(HORIZON), np.zeros(3, np.int64))


@kernel
def _should_switch(alarm: Alarm) -> bool:
    newest, evidence = alarm.state[NEWEST_SCENE], 0.0
    for scene in range(newest, max(newest - HORIZON, alarm.state[SWITCH_SCENE]), -1):
        surplus = alarm.scene_means[scene % HORIZON] - alarm.floor
        evidence += alarm.evidence / HORIZON + (surplus if alarm.state[RAISED] else -surplus - MARGIN)
        if evidence > alarm.evidence:
            return True
    return False


@borrowing_kernel
def update_alarm(probability: Array, positions: Array, alarm: Alarm) -> None:
    for frame in range(len(probability)):
        scene = positions[frame, SCENE]
        newest = alarm.state[NEWEST_SCENE] = max(alarm.state[NEWEST_SCENE], scene)
        if scene > newest - HORIZON:
            gap = probability[frame] - alarm.scene_means[scene % HORIZON]
            alarm.scene_means[scene % HORIZON] += gap / positions[frame, RANK]
        if _should_switch(alarm):
            alarm.state[RAISED], alarm.state[SWITCH_SCENE] = 1 - alarm.state[RAISED], newest
