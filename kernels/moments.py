"""Streaming moments of a sliding window.

Values are snapped to a grid on which float64 sums of products are exact. Taking a frame out then undoes putting it in
to the last bit, so the moments never drift, whatever the order of additions.
"""

import math
from typing import NamedTuple

from sightcheck.kernels.arrays import Array
from sightcheck.kernels.compiler import kernel, shared

STEPS = 2.0**12
LARGEST = 2.0**7
MAX_EXACT_FRAMES = 2**15
"""A product needs 2 * (12 + 7) bits, which leaves 15 of float64's 53 for the count."""


class Slide(NamedTuple):
    """Frames are numbered from 0. The window holds `start` to `stop` - 1, and will start at `new_start`."""

    start: int
    stop: int
    new_start: int


@shared
def snap(value: float) -> float:
    return math.floor(min(max(value, -LARGEST), LARGEST) * STEPS + 0.5) / STEPS


@shared
def snap_row(row: Array, snapped: Array) -> None:
    """A row with a value that is not finite becomes zeros, and so counts for nothing."""
    finite = True
    for column in range(len(row)):
        finite &= math.isfinite(row[column])
    for column in range(len(row)):
        snapped[column] = snap(float(row[column]) if finite else 0.0)


@shared
def add_products(row: Array, sign: float, lead: int, products: Array) -> None:
    """One line of the outer product of the row with itself."""
    factor = sign * row[lead]
    for column in range(len(row)):
        products[lead, column] += factor * row[column]


@kernel
def slide_moments(rows: Array, slide: Slide, ring: Array, products: Array) -> None:
    """Take out the frames before `new_start`, and put in `rows` as the frames from `stop` on.

    `products[i, j]` is the sum of column i times column j, for the leading columns i. With a first column of ones, line
    0 holds the count and the plain sums. `ring` keeps frame n in slot n modulo its length, to take it out later.
    """
    for frame in range(slide.start, min(slide.new_start, slide.stop)):
        row = ring[frame % len(ring)]
        for lead in range(len(products)):
            add_products(row, -1.0, lead, products)
    for frame in range(max(slide.stop, slide.new_start), slide.stop + len(rows)):
        row = ring[frame % len(ring)]
        snap_row(rows[frame - slide.stop], row)
        for lead in range(len(products)):
            add_products(row, 1.0, lead, products)
