"""CUDA forms of the picture, invariant and moment kernels. They call the same arithmetic as the CPU forms.

Arrays may be on the device or the host, within named tuples too. A launch copies every host array there and back.
"""

from typing import Any

import numpy as np
from numba import cuda, float64

from sightcheck.kernels.compiler import Array
from sightcheck.kernels.invariants import Limits, Samples, Tree, check_sample
from sightcheck.kernels.moments import Slide, add_products, snap_row
from sightcheck.kernels.pictures import CELL_COLUMNS, CELLS, measure_cell, summarise_cells

THREADS = 64


def _measure_pictures(images: Array, looks: Array) -> None:
    """A block for each frame, and a thread for each cell."""
    cells = cuda.shared.array((CELLS, CELL_COLUMNS), float64)
    frame, cell = cuda.blockIdx.x, cuda.threadIdx.x
    measure_cell(images[frame], cell, cells[cell])
    cuda.syncthreads()
    if cell == 0:
        summarise_cells(cells, looks[frame])


def _check_samples(samples: Samples, tree: Tree, limits: Limits, broken: Array) -> None:
    frame = cuda.grid(1)
    if frame < len(broken):
        check_sample(samples, frame, tree, limits, broken[frame])


def _slide_moments(rows: Array, slide: Slide, ring: Array, products: Array) -> None:
    """One block, since the steps share the ring. A thread owns its lines of `products`, so none needs an atomic."""
    thread = cuda.threadIdx.x
    for lead in range(thread, len(products), THREADS):
        for frame in range(slide.start, min(slide.new_start, slide.stop)):
            add_products(ring[frame % len(ring)], -1.0, lead, products)
    end = slide.stop + len(rows)
    for first in range(max(slide.stop, slide.new_start), end, len(ring)):
        last = min(first + len(ring), end)
        cuda.syncthreads()
        for frame in range(first + thread, last, THREADS):
            snap_row(rows[frame - slide.stop], ring[frame % len(ring)])
        cuda.syncthreads()
        for lead in range(thread, len(products), THREADS):
            for frame in range(first, last):
                add_products(ring[frame % len(ring)], 1.0, lead, products)


picture_kernel = cuda.jit(_measure_pictures)
sample_kernel = cuda.jit(_check_samples)
moment_kernel = cuda.jit(_slide_moments)


def _check_host_arrays(arguments: tuple[object, ...]) -> None:
    """numba-cuda copies a host array both ways as one run of bytes, without checking that it is one."""
    for argument in arguments:
        if isinstance(argument, tuple):
            _check_host_arrays(argument)
        elif isinstance(argument, np.ndarray) and not (argument.flags.forc and argument.flags.writeable):
            raise ValueError("A CUDA kernel got a strided or read-only host array: pass a copy of it.")


def _launch(kernel: Any, blocks: int, threads: int, *arguments: object) -> None:
    _check_host_arrays(arguments)
    if blocks:  # CUDA refuses an empty grid
        kernel[blocks, threads](*arguments)


def measure_pictures(images: Array, looks: Array) -> None:
    _launch(picture_kernel, len(images), CELLS, images, looks)


def check_samples(samples: Samples, tree: Tree, limits: Limits, broken: Array) -> None:
    _launch(sample_kernel, (len(broken) + THREADS - 1) // THREADS, THREADS, samples, tree, limits, broken)


def slide_moments(rows: Array, slide: Slide, ring: Array, products: Array) -> None:
    _launch(moment_kernel, 1, THREADS, rows, slide, ring, products)
