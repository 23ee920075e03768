"""Which frames to accept, so that their mean predicted error stays within a tolerance as conditions change."""

from typing import NamedTuple

import numpy as np

from sightcheck.kernels.arrays import Array
from sightcheck.kernels.compiler import kernel


class Recent(NamedTuple):
    """Rings over the last frames."""

    errors: Array
    accepted: Array
    total: Array


def no_recent(frames: int) -> Recent:
    return Recent(np.full(frames, 2.0), np.zeros(frames, bool), np.zeros(1, np.int64))


@kernel
def accept_frames(probability: Array, tolerance: float, threshold: float, recent: Recent, accepted: Array) -> None:
    """A frame must reach `threshold`. One whose own predicted error is over the tolerance needs two things more.

    The recent frames that are at least as sure must meet the tolerance on average, which spends the slack on the best
    of the doubtful frames. So must those that were really accepted, which holds just after a change too.
    """
    for frame in range(len(probability)):
        slot, error = recent.total[0] % len(recent.errors), 1 - probability[frame]
        recent.errors[slot], recent.accepted[slot] = error, True
        recent.total[0] += 1
        excess_of_surer = excess_of_accepted = 0.0
        for other in range(len(recent.errors)):
            excess = recent.errors[other] - tolerance
            excess_of_surer += excess * (recent.errors[other] <= error)
            excess_of_accepted += excess * recent.accepted[other]
        affordable = error <= tolerance or max(excess_of_surer, excess_of_accepted) <= 0
        accepted[frame] = recent.accepted[slot] = affordable and probability[frame] >= threshold
