"""Which frames to accept, so that their mean predicted error stays within a tolerance as conditions change."""

from typing import NamedTuple

import numpy as np

from sightcheck.kernels.arrays import Array
from sightcheck.kernels.compiler import kernel, shared
from sightcheck.kernels.window import BROKEN, OUT_OF_RANGE, PROBABILITY, RESIDUAL, SHIFT_AXES

EXTRAPOLATED_SHARE = 0.1
"""With more of its frames beyond anything that export saw, a stream is called extrapolated."""
FULL_DROP, EXPLAINING_SHIFT = 0.1, 3.0
TREND_FRAMES, TREND_LUCK, MOST_STRANGERS = 100, 2.0, 0.25
DROP, DROP_SQUARE, BEYOND, FRAMES = range(SHIFT_AXES, SHIFT_AXES + 4)
"""A trend's running means follow that of the residual."""


class Recent(NamedTuple):
    """Rings over the last frames."""

    errors: Array
    accepted: Array
    total: Array


def no_recent(frames: int) -> Recent:
    return Recent(np.full(frames, 2.0), np.zeros(frames, bool), np.zeros(1, np.int64))


def no_trend() -> Array:
    return np.zeros(FRAMES + 1)


@shared
def strangers(drop: float, shift: float) -> float:
    """From 0 to 1, the sign of unknown classes: the judge doubts more than usual, yet the pictures look as they did.

    `drop` is the fall in mean probability, and `shift` a `shift_size`.
    """
    return min(max(drop / FULL_DROP, 0.0), 1.0) / (1 + (shift / EXPLAINING_SHIFT) ** 2)


@kernel
def discount_frames(rows: Array, usual: Array, margin: float, trend: Array, discounted: Array) -> None:
    """The probability that each frame may be trusted with. `usual` is that of its class at export.

    It is 0 unless the frame, and the stream up to it, are like what export saw. A large shift raises its error by
    the share `margin`.
    """
    for frame, row in enumerate(rows):
        frames = trend[FRAMES] = min(trend[FRAMES] + 1, TREND_FRAMES)
        drop = usual[frame] - row[PROBABILITY]
        trend[:DROP] += (row[RESIDUAL:BROKEN] - trend[:DROP]) / frames
        for column, value in (DROP, drop), (DROP_SQUARE, drop**2), (BEYOND, row[OUT_OF_RANGE]):
            trend[column] += (value - trend[column]) / frames
        shift = max(np.sum(trend[:DROP] ** 2) - SHIFT_AXES / frames, 0.0)
        variance = trend[DROP_SQUARE] - trend[DROP] ** 2 + 0.25 / frames  # a few frames tell little of it
        luck = TREND_LUCK * (variance / frames) ** 0.5
        is_strange = strangers(trend[DROP] - luck, shift) > MOST_STRANGERS
        is_beyond = row[OUT_OF_RANGE] or trend[BEYOND] > EXTRAPOLATED_SHARE or is_strange
        error = (1 - row[PROBABILITY]) * (1 + margin * shift / (shift + 1))
        discounted[frame] = 0.0 if is_beyond else max(1 - error, 0.0)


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
