"""Trains the second opinion, whole or without some images and edits."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.special import softmax

from sightcheck.export.segmentation.inference import FrameSample
from sightcheck.kernels.arrays import Array
from sightcheck.kernels.cells import HIDDEN, INPUTS, Network, describe_cells
from sightcheck.kernels.points import PER_SIDE


def descend(parameters: Sequence[Array], gradients: Callable[[], Sequence[Array]], steps: int, rate: float) -> None:
    """Adam (Kingma and Ba, 2015) on `parameters`, in place. The rate falls to almost nothing over the second half."""
    means, squares = ([np.zeros_like(array) for array in parameters] for _ in range(2))
    for step in range(1, steps + 1):
        size = np.float32(rate * min(1, 2.01 - 2 * step / steps) * (1 - 0.99**step) ** 0.5)
        for array, gradient, mean, square in zip(parameters, gradients(), means, squares, strict=True):
            mean += 0.1 * (gradient - mean)
            square += 0.01 * (gradient * gradient - square)
            array -= size * mean / (np.sqrt(square) + 1e-8)


CELLS_A_FRAME, BATCH, MAX_STEPS = 80, 768, 3000
RATE, DECAY = 4e-3, 1e-3


class NetworkTrainer:
    def __init__(self, frames: list[FrameSample], classes: int) -> None:
        rng, (_, rows, columns) = np.random.default_rng(0), frames[0].cells.shape
        described = np.empty((INPUTS, rows * columns), np.float32)
        self._inputs = np.ones((len(frames), CELLS_A_FRAME, INPUTS + 1), np.float32)  # the ones feed the bias
        self._labels = np.empty((len(frames), CELLS_A_FRAME, PER_SIDE**2), np.uint8)
        self._outputs = classes + 1
        for frame, inputs, labels in zip(frames, self._inputs, self._labels, strict=True):
            describe_cells(frame.cells.astype(np.float32), described)
            truth = frame.truth.reshape(rows, PER_SIDE, columns, PER_SIDE).swapaxes(1, 2).reshape(rows * columns, -1)
            chosen = rng.integers(rows * columns, size=CELLS_A_FRAME)
            inputs[:, :-1], labels[:] = described.T[chosen], np.minimum(truth[chosen], classes)

    def train(self, frames: Array) -> Network:
        """A network trained on the frames with these numbers."""
        rng, rows = np.random.default_rng(0), np.arange(BATCH)
        hidden = rng.normal(0, INPUTS**-0.5, (INPUTS + 1, HIDDEN)).astype(np.float32)
        output = rng.normal(0, 0.1, (HIDDEN + 1, self._outputs)).astype(np.float32)
        units = np.ones((BATCH, HIDDEN + 1), np.float32)

        def gradients() -> tuple[Array, Array]:
            chosen = frames[rng.integers(len(frames), size=BATCH)], rng.integers(CELLS_A_FRAME, size=BATCH)
            inputs = self._inputs[chosen]
            units[:, :-1] = np.maximum(inputs @ hidden, 0)
            surplus = softmax(units @ output, axis=1)
            for labels in self._labels[chosen].T:
                surplus[rows, labels] -= 1 / PER_SIDE**2
            surplus /= BATCH
            back = surplus @ output[:-1].T * (units[:, :-1] > 0)
            return inputs.T @ back + DECAY * hidden, units.T @ surplus + DECAY * output

        descend((hidden, output), gradients, min(MAX_STEPS, len(self._inputs) // 2), RATE)
        return Network(hidden, output)
