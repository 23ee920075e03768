"""The learned per-frame model: from signals to the probability that a prediction is right."""

import math
from typing import NamedTuple, TypeVar

import numpy as np

from sightcheck.kernels.arrays import Array
from sightcheck.kernels.compiler import borrowing_kernel, kernel, shared
from sightcheck.kernels.pictures import THUMBNAIL

GATES = 3
"""Every weight varies with a few signals, which say in what situation the others were read. By default, the first."""


Numbers = TypeVar("Numbers", float, Array)


class Judge(NamedTuple):
    """A logistic regression, one column a signal."""

    centre: Array
    scale: Array
    bounds: Array
    """The lowest and highest values that export saw, with a margin."""
    weights: Array
    """The plain weights, then a row for each gate to multiply, if it has gates."""
    bias: float
    gates: Array = np.arange(GATES)


@shared
def log_odds(probability: Numbers) -> Numbers:
    """They level off at about 7 either way."""
    return np.log((probability + 1e-3) / (1.001 - probability))  # type: ignore[no-any-return]


@shared
def logistic(score: float) -> float:
    return 1 / (1 + math.exp(-score))


@kernel
def judge_frames(signals: Array, judge: Judge, probability: Array, out_of_range: Array) -> None:
    """Signals are held within their bounds. `out_of_range` tells the frames where that was needed."""
    scores = np.empty(signals.shape[1])
    for frame in range(len(signals)):
        out_of_range[frame] = False
        for signal in range(len(scores)):
            value = min(max(signals[frame, signal], judge.bounds[0, signal]), judge.bounds[1, signal])
            out_of_range[frame] |= value != signals[frame, signal]
            scores[signal] = (value - judge.centre[signal]) / judge.scale[signal]
        total = judge.bias
        for row in range(len(judge.weights)):
            gate = math.tanh(scores[judge.gates[row - 1]]) if row else 1.0
            for signal in range(len(scores)):
                total += gate * judge.weights[row, signal] * scores[signal]
        probability[frame] = logistic(total)


@borrowing_kernel
def judge_blanks(image_stats: Array, least_spread: float, chance: float, probability: Array, blank: Array) -> None:
    """On a picture that shows nothing, any answer is a guess, however well the signals agree."""
    for frame in range(len(image_stats)):
        blank[frame] = image_stats[frame, THUMBNAIL:].std() < least_spread
        if blank[frame]:
            probability[frame] = min(probability[frame], chance)
