"""How a picture looks, on a GPU."""

from typing import Any

from numba import cuda, float64, int32

from sightcheck.kernels.arrays import Array
from sightcheck.kernels.cuda.launch import blocks_for, cuda_kernel, launch, readable
from sightcheck.kernels.pictures import CELL_COLUMNS, CELLS, GRID, THUMBNAIL, cell_bounds, measure_cell, summarise_cells

MOST_THREADS = 32, 16
PER_THREAD = 8, 8
"""Along a row and down the rows of a cell. A thread sums about so many bytes, until there are no more threads."""


@cuda_kernel
def sum_cells(images: Array, areas: Array, image_stats: Array) -> None:
    """A block for each cell of each frame. Its sum waits in the thumbnail's place."""
    total = cuda.shared.array(1, int32)
    frame, cell, is_first = cuda.blockIdx.x, cuda.blockIdx.y, cuda.threadIdx.x + cuda.threadIdx.y == 0
    top, bottom, left, right = cell_bounds(areas[frame], cell)
    if is_first:
        total[0] = 0
    own = 0
    for row in range(top + cuda.threadIdx.y, bottom, cuda.blockDim.y):
        line, byte = images[frame, row], 3 * left + cuda.threadIdx.x
        while byte < 3 * right:  # a range with a step would cost a 64-bit division for each row
            own += int(line[byte])
            byte += cuda.blockDim.x
    cuda.syncthreads()
    cuda.atomic.add(total, 0, own)
    cuda.syncthreads()
    if is_first:
        image_stats[frame, THUMBNAIL + cell] = total[0]


@cuda_kernel
def measure_cells(images: Array, areas: Array, image_stats: Array) -> None:
    """A block for each frame, and a thread for each cell."""
    cells = cuda.shared.array((CELLS, CELL_COLUMNS), float64)
    frame, cell = cuda.blockIdx.x, cuda.threadIdx.x
    measure_cell(images[frame], areas[frame], cell, int(image_stats[frame, THUMBNAIL + cell]), cells[cell])
    cuda.syncthreads()
    if cell == 0:
        summarise_cells(cells, image_stats[frame])


def measure_pictures(images: Any, areas: Any, image_stats: Any, stream: Any = 0) -> None:
    images, areas, image_stats = map(readable, (images, areas, image_stats))
    frames, rows, row_bytes = images.shape
    across, down = map(min, MOST_THREADS, map(blocks_for, (row_bytes, rows), (GRID * each for each in PER_THREAD)))
    launch(sum_cells, (frames, CELLS), (across, down), stream, images, areas, image_stats)
    launch(measure_cells, (frames,), CELLS, stream, images, areas, image_stats)
