"""Local Temperature Scaling's tree, on a GPU."""

from typing import Any

from numba import cuda, float32, int32

from sightcheck.kernels.compiler import Array, shared
from sightcheck.kernels.cuda.launch import blocks_for, cuda_kernel, launch
from sightcheck.kernels.temperatures import (
    DILATION,
    IMAGE_LEAF,
    REACH,
    SIDE,
    Temperatures,
    image_index,
    reflected,
    tree_temperature,
)

PIXELS, GROUPS = 32, 4
"""Of a block. Its groups of threads share out the classes, and three of them the image's channels."""
CONVOLUTIONS, WEIGHTS = IMAGE_LEAF + 1, SIDE * SIDE * IMAGE_LEAF


@shared
def _add_plane(plane: Array, rows: Array, columns: Array, weights: Array, sums: Array) -> None:
    for down in range(SIDE):
        for across in range(SIDE):
            logit = plane[rows[down], columns[across]]
            for convolution in range(IMAGE_LEAF):
                sums[convolution] += logit * weights[(down * SIDE + across) * IMAGE_LEAF + convolution]


@cuda_kernel
def convolve_pixels(logits: Array, images: Array, table: Temperatures, temperatures: Array) -> None:
    weights = cuda.shared.array((GROUPS, WEIGHTS), float32)
    parts = cuda.shared.array((GROUPS, CONVOLUTIONS, PIXELS), float32)
    rows, columns = cuda.local.array(SIDE, int32), cuda.local.array(SIDE, int32)
    sums = cuda.local.array(CONVOLUTIONS, float32)
    frame, lane, group = cuda.blockIdx.y, cuda.threadIdx.x, cuda.threadIdx.y
    _, classes, height, width = logits.shape
    row, column = divmod(cuda.grid(1), width)
    for step in range(SIDE):
        rows[step] = reflected(row + step * DILATION - REACH, height)
        columns[step] = reflected(column + step * DILATION - REACH, width)
    for convolution in range(CONVOLUTIONS):
        sums[convolution] = 0

    for turn in range((classes + GROUPS - 1) // GROUPS):
        index = turn * GROUPS + group
        for place in range(lane, WEIGHTS if index < classes else 0, cuda.blockDim.x):
            down, across = divmod(place // IMAGE_LEAF, SIDE)
            weights[group, place] = table.logit_weights[index, down, across, place % IMAGE_LEAF]
        cuda.syncthreads()
        if index < classes:
            _add_plane(logits[frame, index], rows, columns, weights[group], sums)
        cuda.syncthreads()
    if group < 3:
        for step in range(SIDE):
            rows[step] = image_index(int(rows[step]), height, images.shape[1])
            columns[step] = image_index(int(columns[step]), width, images.shape[2])
        for down in range(SIDE):
            for across in range(SIDE):
                byte = images[frame, rows[down], columns[across], group]
                sums[IMAGE_LEAF] += byte * table.image_weights[group, down, across]

    for convolution in range(CONVOLUTIONS):
        parts[group, convolution, lane] = sums[convolution]
    cuda.syncthreads()
    if group == 0 and row < height:
        for convolution in range(CONVOLUTIONS):
            sums[convolution] = table.biases[convolution]
            for other in range(GROUPS):
                sums[convolution] += parts[other, convolution, lane]
        temperatures[frame, row, column] = tree_temperature(sums)


def find_local_temperatures(logits: Any, images: Any, table: Temperatures, temperatures: Any, stream: Any) -> None:
    frames, _, height, width = logits.shape
    lanes = min(PIXELS, height * width)
    blocks = blocks_for(height * width, lanes), frames
    launch(convolve_pixels, blocks, (lanes, GROUPS), stream, logits, images, table, temperatures)
