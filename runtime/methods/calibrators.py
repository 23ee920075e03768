"""Fitted calibrators, from logits to class probabilities. The prediction stays the class of the largest logit."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from sightcheck.kernels.arrays import Array


class Calibrator(Protocol):
    def probabilities(self, logits: Array) -> Array: ...


def softmax(logits: Array) -> Array:
    powers = np.exp(np.subtract(logits, logits.max(1, keepdims=True), dtype=float))
    return np.asarray(powers / powers.sum(1, keepdims=True))


def confidence_of(calibrator: Calibrator, logits: Array) -> Array:
    return np.asarray(calibrator.probabilities(logits)[np.arange(len(logits)), logits.argmax(1)])


class Temperature(NamedTuple):
    temperature: float

    def probabilities(self, logits: Array) -> Array:
        return softmax(logits.astype(float) / self.temperature)


class Scaling(NamedTuple):
    """Vector scaling, and with axes, matrix scaling: the matrix is the diagonal `weights` plus `axes @ mix`."""

    weights: Array
    bias: Array
    axes: Array
    mix: Array

    def scaled(self, logits: Array) -> Array:
        centred = logits - logits.mean(1, keepdims=True, dtype=float)
        return np.asarray(centred * self.weights + centred @ self.axes @ self.mix + self.bias)

    def probabilities(self, logits: Array) -> Array:
        return softmax(self.scaled(logits))


def split_top(logits: Array) -> tuple[Array, Array]:
    """The log odds of each prediction, and how the other classes share what it leaves."""
    others, top = logits.astype(float), (np.arange(len(logits)), logits.argmax(1))
    others[top] = -np.inf
    shares = softmax(others)
    return logits[top] - others.max(1) + np.log(shares.max(1)), shares


def _with_top(logits: Array, confidence_from_odds: Callable[[Array], Array]) -> Array:
    """The binary methods map the prediction's log odds to how often it is right, which works for any class count."""
    odds, shares = split_top(logits)
    confidence = confidence_from_odds(odds)
    shares *= 1 - confidence[:, None]
    shares[np.arange(len(logits)), logits.argmax(1)] = confidence
    return shares


class Platt(NamedTuple):
    slope: float
    bias: float

    def probabilities(self, logits: Array) -> Array:
        return _with_top(logits, lambda odds: 0.5 + np.tanh((self.slope * odds + self.bias) / 2) / 2)


class Binning(NamedTuple):
    """Histogram binning and BBQ. A bin holds its upper edge."""

    edges: Array
    levels: Array

    def at(self, odds: Array) -> Array:
        return np.asarray(self.levels[np.searchsorted(self.edges, odds)])

    def probabilities(self, logits: Array) -> Array:
        return _with_top(logits, self.at)


class Isotonic(NamedTuple):
    knots: Array
    levels: Array

    def probabilities(self, logits: Array) -> Array:
        return _with_top(logits, lambda odds: np.interp(odds, self.knots, self.levels))
