"""Streaming moments, on a GPU. The sums are exact, so the order of the atomic additions cannot change them."""

import math
from itertools import pairwise
from typing import Any

from numba import cuda, int32, uint32

from sightcheck.kernels.arrays import Array
from sightcheck.kernels.cuda.launch import blocks_for, cuda_kernel, launch, readable
from sightcheck.kernels.moments import Slide, snap

THREADS, ROW_THREADS, BLOCK_SLOTS = 256, 32, 32


@cuda_kernel
def add_slots(begin: int, end: int, sign: float, ring: Array, products: Array) -> None:
    """A thread takes one product, over a few slots of the ring. Unsigned indices spare the tests for negative ones."""
    lead, column = divmod(uint32(cuda.blockIdx.y * cuda.blockDim.x + cuda.threadIdx.x), uint32(products.shape[1]))
    if lead < len(products):
        low, total = begin + cuda.blockIdx.x * BLOCK_SLOTS, 0.0
        for slot in range(uint32(low), uint32(min(low + BLOCK_SLOTS, end))):
            total += ring[slot, lead] * ring[slot, column]
        cuda.atomic.add(products, (lead, column), sign * total)


@cuda_kernel
def snap_rows(rows: Array, first_row: int, first_slot: int, ring: Array) -> None:
    """A block takes one row."""
    row, snapped, finite = rows[first_row + cuda.blockIdx.x], ring[first_slot + cuda.blockIdx.x], True
    for column in range(cuda.threadIdx.x, len(row), cuda.blockDim.x):
        finite &= math.isfinite(row[column])
    all_finite = cuda.syncthreads_and(int32(finite))
    for column in range(cuda.threadIdx.x, len(row), cuda.blockDim.x):
        snapped[column] = snap(float(row[column]) if all_finite else 0.0)


def _runs(first: int, last: int, slots: int) -> list[tuple[int, int]]:
    """The frames, cut wherever the ring wraps: each run's first frame and length."""
    cuts = [first, *range(first - first % slots + slots, last, slots), last]
    return [(begin, end - begin) for begin, end in pairwise(cuts) if begin < end]


def slide_moments(rows: Any, slide: Slide, ring: Any, products: Any, stream: Any = 0) -> None:
    rows, ring, products = map(readable, (rows, ring, products))
    slots, threads = len(ring), min(THREADS, int(products.size))

    def add(frame: int, count: int, sign: float) -> None:
        blocks, slot = (blocks_for(count, BLOCK_SLOTS), blocks_for(int(products.size), threads)), frame % slots
        launch(add_slots, blocks, threads, stream, slot, slot + count, sign, ring, products)

    for frame, count in _runs(slide.start, min(slide.new_start, slide.stop), slots):
        add(frame, count, -1.0)
    for frame, count in _runs(max(slide.stop, slide.new_start), slide.stop + len(rows), slots):
        launch(
            snap_rows, (count,), min(ROW_THREADS, ring.shape[1]), stream, rows, frame - slide.stop, frame % slots, ring
        )
        add(frame, count, 1.0)
