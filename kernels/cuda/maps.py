"""The temperature-map kernel, on a GPU. A thread takes one pixel, and stores no class probabilities."""

import math
from typing import Any

from numba import cuda, float32, int32

from sightcheck.kernels.compiler import Array, shared
from sightcheck.kernels.cuda.launch import blocks_for, cuda_kernel, launch, readable
from sightcheck.kernels.maps import CONFIDENCE, PIXELS, Maps, Upsampling, class_between, map_pixel
from sightcheck.kernels.temperatures import (
    DILATION,
    IMAGE_LEAF,
    REACH,
    SIDE,
    Temperatures,
    distance_to_centre,
    image_index,
    nearest_level,
    reflected,
    tree_temperature,
)

THREADS = 128
"""Also the most clusters that a calibrator may have."""
CONVOLUTIONS = IMAGE_LEAF + 1


@cuda_kernel
def start_frames(taps: Array, table: Temperatures, maps: Maps) -> None:
    """A block for each frame, and a thread for each cluster. The frame's level waits in its first pixel's place."""
    distances = cuda.shared.array(THREADS, float32)
    frame, cluster = cuda.blockIdx.x, cuda.threadIdx.x
    for index in range(cluster, maps.sums.shape[1], cuda.blockDim.x):
        maps.sums[frame, index, PIXELS] = maps.sums[frame, index, CONFIDENCE] = 0
    if len(table.levels) > 1:
        distances[cluster] = distance_to_centre(taps[frame], table, cluster)
    cuda.syncthreads()
    if cluster == 0:
        maps.temperatures[frame, 0, 0] = nearest_level(distances, table)


@shared
def _convolve(logits: Array, image: Array, row: int, column: int, table: Temperatures, sums: Array) -> None:
    classes, height, width = logits.shape
    rows, columns = cuda.local.array(SIDE, int32), cuda.local.array(SIDE, int32)
    for step in range(SIDE):
        rows[step] = reflected(row + step * DILATION - REACH, height)
        columns[step] = reflected(column + step * DILATION - REACH, width)
    for convolution in range(CONVOLUTIONS):
        sums[convolution] = table.biases[convolution]
    for index in range(classes):
        for down in range(SIDE):
            for across in range(SIDE):
                logit, weights = logits[index, rows[down], columns[across]], table.logit_weights[index, down, across]
                for convolution in range(IMAGE_LEAF):
                    sums[convolution] += logit * weights[convolution]
    for step in range(SIDE):
        rows[step] = image_index(rows[step], height, image.shape[0])
        columns[step] = image_index(columns[step], width, image.shape[1])
    for down in range(SIDE):
        for across in range(SIDE):
            for channel in range(3):
                byte = float32(image[rows[down], columns[across], channel])
                sums[IMAGE_LEAF] += byte * table.image_weights[channel, down, across]


@cuda_kernel
def map_pixels(logits: Array, images: Array, table: Temperatures, maps: Maps) -> None:
    """A block sums its pixels by class before it adds them. float64 sums of float32 confidences are all but exact."""
    classes = cuda.shared.array(THREADS, int32)
    confidence = cuda.shared.array(THREADS, float32)  # the simulator would merge two on one line
    frame, thread = cuda.blockIdx.y, cuda.threadIdx.x
    row, column = divmod(cuda.grid(1), logits.shape[3])
    classes[thread] = -1
    if row < logits.shape[2]:
        if len(table.logit_weights):
            sums = cuda.local.array(CONVOLUTIONS, float32)
            _convolve(logits[frame], images[frame], row, column, table, sums)
            temperature = tree_temperature(sums)
        else:
            temperature = maps.temperatures[frame, 0, 0]
        map_pixel(logits, frame, row, column, temperature, maps)
        classes[thread], confidence[thread] = maps.classes[frame, row, column], maps.confidence[frame, row, column]
    cuda.syncthreads()
    for index in range(thread, logits.shape[1], cuda.blockDim.x):
        pixels, total = 0, 0.0
        for other in range(cuda.blockDim.x):
            if classes[other] == index:
                pixels += 1
                total += float(confidence[other])
        if pixels:
            cuda.atomic.add(maps.sums, (frame, index, PIXELS), pixels)
            cuda.atomic.add(maps.sums, (frame, index, CONFIDENCE), total)


@cuda_kernel
def upsample(logits: Array, upsampling: Upsampling, classes: Array, mask: Array) -> None:
    """Between four pixels that agree, no other class can win."""
    column, row, frame = cuda.grid(1), cuda.blockIdx.y, cuda.blockIdx.z
    if column < mask.shape[2]:
        down, across = upsampling.rows[row], upsampling.columns[column]
        upper, lower = classes[frame, int(down)], classes[frame, int(math.ceil(down))]  # noqa: RUF046 (a float here)
        left, right = int(across), int(math.ceil(across))  # noqa: RUF046
        agree = (upper[left] == upper[right]) & (upper[left] == lower[left]) & (upper[left] == lower[right])
        mask[frame, row, column] = upper[left] if agree else class_between(logits[frame], down, across)


def map_frames(
    logits: Any, images: Any, taps: Any, table: Temperatures, upsampling: Upsampling, maps: Maps, stream: Any = 0
) -> None:
    logits, images, taps, table, upsampling, maps = map(readable, (logits, images, taps, table, upsampling, maps))
    (frames, _, height, width), (_, rows, columns) = logits.shape, maps.mask.shape
    launch(start_frames, (frames,), len(table.levels), stream, taps, table, maps)
    threads = min(THREADS, height * width)
    launch(map_pixels, (blocks_for(height * width, threads), frames), threads, stream, logits, images, table, maps)
    blocks, threads = (blocks_for(columns, THREADS), rows, frames), min(THREADS, columns)
    launch(upsample, blocks, threads, stream, logits, upsampling, maps.classes, maps.mask)
