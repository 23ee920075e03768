"""Stochastic gradient descent with Adam's step sizes (Kingma and Ba, 2015)."""

from collections.abc import Callable, Sequence

import numpy as np

from sightcheck.kernels.arrays import Array


def descend(parameters: Sequence[Array], gradients: Callable[[], Sequence[Array]], steps: int, rate: float) -> None:
    """Changes `parameters` in place. The rate falls to almost nothing over the second half."""
    means, squares = ([np.zeros_like(array) for array in parameters] for _ in range(2))
    for step in range(1, steps + 1):
        size = np.float32(rate * min(1, 2.01 - 2 * step / steps) * (1 - 0.99**step) ** 0.5)
        for array, gradient, mean, square in zip(parameters, gradients(), means, squares, strict=True):
            mean += 0.1 * (gradient - mean)
            square += 0.01 * (gradient * gradient - square)
            array -= size * mean / (np.sqrt(square) + 1e-8)
