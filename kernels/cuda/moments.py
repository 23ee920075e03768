"""Streaming moments, on a GPU. The sums are exact, so the order of the atomic additions cannot change them."""

from typing import Any

from numba import cuda

from sightcheck.kernels.compiler import Array, shared
from sightcheck.kernels.cuda.launch import blocks_for, cuda_kernel, launch, readable
from sightcheck.kernels.moments import Slide, snap_row

MOST_THREADS, BLOCK_SLOTS = 512, 32


@shared
def _add_frames(first: int, last: int, sign: float, ring: Array, products: Array) -> None:
    """Those of the frames that lie in this block's slots."""
    low = cuda.blockIdx.x * BLOCK_SLOTS
    high, head = min(low + BLOCK_SLOTS, len(ring)), first % len(ring)
    for wrap in (0, len(ring)):
        begin, end = max(low, head - wrap), min(high, head - wrap + last - first)
        for entry in range(cuda.threadIdx.x, products.size if begin < end else 0, cuda.blockDim.x):
            lead, column = divmod(entry, products.shape[1])
            total = 0.0
            for slot in range(begin, end):
                total += ring[slot, lead] * ring[slot, column]
            cuda.atomic.add(products, (lead, column), sign * total)


@cuda_kernel
def slide_slots(rows: Array, slide: Slide, ring: Array, products: Array) -> None:
    """A block owns a few slots of the ring, so it waits for no other."""
    _add_frames(slide.start, min(slide.new_start, slide.stop), -1.0, ring, products)
    low, end = cuda.blockIdx.x * BLOCK_SLOTS, slide.stop + len(rows)
    for first in range(max(slide.stop, slide.new_start), end, len(ring)):
        last = min(first + len(ring), end)
        cuda.syncthreads()
        for slot in range(low + cuda.threadIdx.x, min(low + BLOCK_SLOTS, len(ring)), cuda.blockDim.x):
            frame = first + (slot - first) % len(ring)
            if frame < last:
                snap_row(rows[frame - slide.stop], ring[slot])
        cuda.syncthreads()
        _add_frames(first, last, 1.0, ring, products)


def slide_moments(rows: Any, slide: Slide, ring: Any, products: Any, stream: Any = 0) -> None:
    rows, ring, products = map(readable, (rows, ring, products))
    threads = min(MOST_THREADS, blocks_for(int(products.size), 4))
    launch(slide_slots, (blocks_for(len(ring), BLOCK_SLOTS),), threads, stream, rows, slide, ring, products)
