"""SelfChecker (Xiao et al., 2021): each layer names the class in whose training activations the frame lies densest."""

from typing import NamedTuple

import numpy as np

from sightcheck.kernels.arrays import Array
from sightcheck.runtime.methods.base import MethodInputs
from sightcheck.runtime.stats.window import WindowSums


class Densities(NamedTuple):
    """Gaussian kernel densities, for each layer and each class that has training images."""

    centre: Array
    axes: Array
    """[layers, taps, dimensions], scaled so that a kernel has unit variance."""
    points: Array
    """[layers, dimensions, training images], sorted by class."""
    square_norms: Array
    classes: Array
    starts: Array
    """Each class's first point."""

    def votes(self, taps: Array, hidden: Array | None = None) -> Array:
        """[frames, layers]. `hidden` marks, for each frame, the points that it is scored without."""
        closeness = (taps - self.centre) @ self.axes @ self.points - self.square_norms[:, None] / 2
        if hidden is not None:
            closeness[:, hidden] = -np.inf
        closeness -= closeness.max(2, keepdims=True)
        kernels = np.exp(closeness.clip(-60))  # far smaller numbers are slow to compute
        sizes = np.diff(self.starts, append=self.points.shape[2])
        return np.asarray(self.classes[(np.add.reduceat(kernels, self.starts, axis=2) / sizes).argmax(2).T])


class SelfChecker(NamedTuple):
    densities: Densities
    chosen: Array
    """For each predicted class, the layers to ask. None for a class without training images."""
    trust: Array
    """How often each layer was right."""

    def scores(self, inputs: MethodInputs) -> Array:
        votes = self.densities.votes(inputs.taps)
        dissent = votes != inputs.prediction[:, None]
        # The alarm is withdrawn where a weighted vote of all layers would advise the predicted class after all.
        support = (votes[:, :, None] == votes[:, None]) @ self.trust
        advice = votes[np.arange(len(votes)), support.argmax(1)]
        return np.asarray(~alarms(dissent, self.chosen[inputs.prediction]) | (advice == inputs.prediction))[:, None]

    def read(self, means: Array, summary: WindowSums) -> float:
        return float(means[0])


def alarms(dissent: Array, asked: Array) -> Array:
    """Where at least half of the layers asked disagree with the prediction."""
    return np.asarray(2 * (dissent & asked).sum(-1) >= np.maximum(asked.sum(-1), 1))
