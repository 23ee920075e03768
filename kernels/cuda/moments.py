"""Streaming moments, on a GPU. The sums are exact, so the order of the atomic additions cannot change them."""

import math
from typing import Any

from numba import cuda, int32

from sightcheck.kernels.compiler import Array, shared
from sightcheck.kernels.cuda.launch import blocks_for, cuda_kernel, launch, readable
from sightcheck.kernels.moments import Slide, snap

MOST_THREADS, SLOTS = 512, 32
"""Of a block. Its threads run across the columns, and down the lines of the products or its slots of the ring."""


@shared
def _add_frames(first: int, last: int, sign: float, ring: Array, products: Array) -> None:
    """Those of the frames that lie in this block's slots."""
    low, head = cuda.blockIdx.x * SLOTS, first % len(ring)
    for wrap in (0, len(ring)):
        begin, end = max(low, head - wrap), min(low + SLOTS, len(ring), head - wrap + last - first)
        for lead in range(cuda.threadIdx.y, len(products) if begin < end else 0, cuda.blockDim.y):
            total = 0.0
            for slot in range(begin, end):
                total += ring[slot, lead] * ring[slot, cuda.threadIdx.x]
            cuda.atomic.add(products, (lead, cuda.threadIdx.x), sign * total)


@cuda_kernel
def slide_slots(rows: Array, slide: Slide, ring: Array, products: Array) -> None:
    """A block owns a few slots of the ring, so it waits for no other."""
    spoilt = cuda.shared.array(SLOTS, int32)
    column, low, end = cuda.threadIdx.x, cuda.blockIdx.x * SLOTS, slide.stop + len(rows)
    own = range(low + cuda.threadIdx.y, min(low + SLOTS, len(ring)), cuda.blockDim.y)
    _add_frames(slide.start, min(slide.new_start, slide.stop), -1.0, ring, products)
    for first in range(max(slide.stop, slide.new_start), end, len(ring)):
        last = min(first + len(ring), end)
        if column == 0:
            for slot in own:
                spoilt[slot - low] = False
        cuda.syncthreads()
        for slot in own:
            frame = first + (slot - first) % len(ring)
            if frame < last:
                value = rows[frame - slide.stop, column]
                if math.isfinite(value):
                    ring[slot, column] = snap(value)
                else:
                    spoilt[slot - low] = True
        cuda.syncthreads()
        for slot in own:
            if spoilt[slot - low]:
                ring[slot, column] = 0
        cuda.syncthreads()
        _add_frames(first, last, 1.0, ring, products)


def slide_moments(rows: Any, slide: Slide, ring: Any, products: Any, stream: Any = 0) -> None:
    rows, ring, products = map(readable, (rows, ring, products))
    leads, columns = products.shape
    threads = columns, max(1, min(leads, len(ring), MOST_THREADS // columns))
    launch(slide_slots, (blocks_for(len(ring), SLOTS),), threads, stream, rows, slide, ring, products)
