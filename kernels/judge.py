"""The learned per-frame model: from signals to the probability that a prediction is right."""

import math
from typing import NamedTuple

from sightcheck.kernels.compiler import Array, kernel

GATE = 0
"""The signal that measures shift. Every weight varies with it, since shift changes what each signal is worth."""


class Judge(NamedTuple):
    """A logistic regression, one column a signal."""

    centre: Array
    scale: Array
    bounds: Array
    """The lowest and highest values that export saw, with a margin."""
    weights: Array
    """The plain weights, and those that the gate multiplies."""
    bias: float


@kernel
def judge_frames(signals: Array, judge: Judge, probability: Array, outside: Array) -> None:
    """Signals are held within their bounds. `outside` tells the frames where that was needed."""
    for frame in range(len(signals)):
        plain = gated = gate = 0.0
        outside[frame] = False
        for signal in range(signals.shape[1]):
            value = min(max(signals[frame, signal], judge.bounds[0, signal]), judge.bounds[1, signal])
            outside[frame] |= value != signals[frame, signal]
            score = (value - judge.centre[signal]) / judge.scale[signal]
            plain += score * judge.weights[0, signal]
            gated += score * judge.weights[1, signal]
            if signal == GATE:
                gate = math.tanh(score)
        probability[frame] = 1 / (1 + math.exp(-(judge.bias + plain + gate * gated)))
