"""Vector arithmetic for the CPU kernels. Numba's own `dot` would need SciPy's BLAS on the device."""

import numpy as np

from sightcheck.kernels.arrays import Array
from sightcheck.kernels.compiler import kernel


@kernel
def dot(first: Array, second: Array) -> float:
    """Over the length of `first`."""
    total = np.float32(0)
    for index in range(len(first)):
        total += first[index] * second[index]
    return float(total)


@kernel
def square_distance(first: Array, second: Array) -> float:
    total = np.float32(0)
    for index in range(len(first)):
        gap = first[index] - second[index]
        total += gap * gap
    return float(total)


@kernel
def add_scaled(target: Array, source: Array, factor: float) -> None:
    scale = np.float32(factor)
    for index in range(len(target)):
        target[index] += scale * source[index]
