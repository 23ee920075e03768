"""AutoEval (Deng and Zheng, 2021): regressions from the moments of a window's embeddings to its accuracy."""

from typing import NamedTuple

import numpy as np

from sightcheck.kernels.arrays import Array
from sightcheck.runtime.methods.base import MethodInputs
from sightcheck.runtime.stats.shift import Reference, frechet_distance
from sightcheck.runtime.stats.window import WindowSums


class Distance(NamedTuple):
    """The Fréchet distance, less what clean frames reach by chance, so that windows of any length compare."""

    reference: Reference
    inverse_sizes: Array
    by_chance: Array

    def of(self, summary: WindowSums) -> float:
        chance = np.interp(1 / summary.effective_frames, self.inverse_sizes, self.by_chance)
        return max(0.0, frechet_distance(summary, self.reference) - float(chance))


class AutoEvalLine(NamedTuple):
    distance: Distance
    intercept: float
    slope: float

    def scores(self, inputs: MethodInputs) -> Array:
        """None, since the window already keeps the moments."""
        return inputs.logits[:, :0]

    def read(self, means: Array, summary: WindowSums) -> float:
        return float(np.clip(self.intercept + self.slope * self.distance.of(summary), 0, 1))


class Weights(NamedTuple):
    """The last row of each matrix is its bias."""

    column_filter: Array
    of_mean: Array
    of_covariance: Array
    hidden: Array
    output: Array

    def activations(self, distances: Array, means: Array, covariances: Array) -> tuple[Array, Array, Array, Array]:
        """The filtered covariances, the two branches joined with the distance, the hidden layer, and the accuracy."""
        filtered = covariances @ self.column_filter
        branches = np.hstack([_affine(means, self.of_mean), _affine(filtered, self.of_covariance)])
        joined = np.column_stack([branches.clip(0), distances])
        hidden = _affine(joined, self.hidden).clip(0)
        return filtered, joined, hidden, _affine(hidden, self.output)


class AutoEvalNetwork(NamedTuple):
    distance: Distance
    weights: Weights

    def scores(self, inputs: MethodInputs) -> Array:
        return inputs.logits[:, :0]

    def read(self, means: Array, summary: WindowSums) -> float:
        return float(self.weights.activations(*network_inputs(self.distance, [summary]))[-1].clip(0, 1).item())


def network_inputs(distance: Distance, summaries: list[WindowSums]) -> tuple[Array, Array, Array]:
    means, covariances = map(np.stack, zip(*(summary.embedding_moments for summary in summaries), strict=True))
    return np.array([distance.of(summary) for summary in summaries]), means, covariances


def _affine(inputs: Array, layer: Array) -> Array:
    return np.asarray(inputs @ layer[:-1] + layer[-1])
