"""Vector arithmetic for the CPU kernels. Numba's own `dot` would need SciPy's BLAS on the device."""

import math

import numpy as np
from numpy import float32

from sightcheck.kernels.arrays import Array
from sightcheck.kernels.compiler import kernel, shared

LEAST_EXPONENT, LN_2 = float32(-80), float32(math.log(2))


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


@shared
def decay(exponent: float32) -> float32:
    """`exp` of a number up to 0, to float32's rounding. A loop over `math.exp` could not use vector instructions."""
    exponent = exponent if exponent > LEAST_EXPONENT else LEAST_EXPONENT
    doublings = np.floor(exponent * (float32(1) / LN_2) + float32(0.5))
    rest = exponent - doublings * LN_2
    series = float32(1 / 24) + rest * (float32(1 / 120) + rest * float32(1 / 720))
    series = float32(1) + rest * (float32(1) + rest * (float32(1 / 2) + rest * (float32(1 / 6) + rest * series)))
    return float32(series * np.int32((np.int32(doublings) + 127) << 23).view(float32))
