"""Two more models for the same classes: the three-model vote, and CRO."""

import threading

import numpy as np

from sightcheck.kernels.arrays import Array
from sightcheck.runtime.backends.base import Backend
from sightcheck.runtime.backends.batch import Batch, batch_size
from sightcheck.runtime.frames.frame import Frame
from sightcheck.runtime.methods.base import MethodInputs
from sightcheck.runtime.stats.window import WindowSums

ALL_AGREE, TWO_AGREE, NONE_AGREE = 1.0, 0.5, 0.1


class GraphRunner:
    """Runs a graph on any number of images that are already cropped. Several cameras' threads may share one."""

    def __init__(self, backend: Backend) -> None:
        self._size = batch_size(backend)
        self._batch = Batch(backend, self._size, prepared=True)
        self._lock = threading.Lock()

    def infer(self, images: Array) -> tuple[Array, Array]:
        """Logits and taps."""
        logits, taps = [], []
        with self._lock:
            for first in range(0, len(images), self._size):
                outputs = self._batch.infer(Frame(image, 0, "") for image in images[first : first + self._size]).outputs
                logits.append(outputs.logits.copy())
                taps.append(outputs.taps.copy())
        return np.nan_to_num(np.concatenate(logits)), np.nan_to_num(np.concatenate(taps))

    def predict(self, images: Array) -> Array:
        return np.asarray(self.infer(images)[0].argmax(1))


def vote(prediction: Array, opinions: Array) -> Array:
    """Ranks, not probabilities."""
    first, second = opinions.T
    pairs = np.sum([prediction == first, prediction == second, first == second], axis=0)
    return np.select([pairs == 3, pairs == 1], [ALL_AGREE, TWO_AGREE], NONE_AGREE)


class CrossReference:
    """CRO: a frame fails when the companions agree against the model. A three-way split is no failure."""

    def scores(self, inputs: MethodInputs) -> Array:
        first, second = inputs.opinions.T
        return np.asarray((first != second) | (first == inputs.prediction))[:, None]

    def read(self, means: Array, summary: WindowSums) -> float:
        return float(means[0])
