"""The temperature-map kernel, on a GPU. It stores no class probabilities."""

import math
from typing import Any

from numba import cuda, float32, int32, uint32

from sightcheck.kernels.arrays import Array
from sightcheck.kernels.compiler import shared
from sightcheck.kernels.cuda.launch import blocks_for, cuda_kernel, launch, readable
from sightcheck.kernels.maps import CONFIDENCE, PIXELS, Maps, Upsampling, agree, between, corners_of, rank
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
WARP, MOST_PARTS = 32, 16
BUSY_THREADS = 2**19
"""So many keep a large GPU busy."""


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
def _convolve(logits: Array, weights: Array, rows: Array, columns: Array, sums: Array) -> None:
    """Adds one class's part. Its weights are flat, so that their places are known when this is compiled."""
    for down in range(SIDE):
        line = logits[rows[down]]
        for across in range(SIDE):
            logit = line[columns[across]]
            for convolution in range(IMAGE_LEAF):
                sums[convolution] += logit * weights[(down * SIDE + across) * IMAGE_LEAF + convolution]


@shared
def _convolve_image(pixels: Array, columns: Array, width: int, weights: Array, down: int) -> float32:
    total = float32(0)
    for across in range(SIDE):
        pixel = pixels[image_index(columns[across], width, len(pixels))]
        for channel in range(3):
            total += float32(pixel[channel]) * weights[channel, down, across]
    return total


@cuda_kernel
def map_temperatures(
    logits: Array, images: Array, weights: Array, image_weights: Array, biases: Array, temperatures: Array
) -> None:
    """A frame has too few pixels to keep a GPU busy, so a block's lines of threads share each pixel's classes."""
    parts = cuda.shared.array((MOST_PARTS, CONVOLUTIONS, WARP), float32)
    sums = cuda.local.array(CONVOLUTIONS, float32)
    rows, columns = cuda.local.array(SIDE, uint32), cuda.local.array(SIDE, uint32)
    _, classes, height, width = logits.shape
    frame, row, lane, part = cuda.blockIdx.z, cuda.blockIdx.y, cuda.threadIdx.x, cuda.threadIdx.y
    column = cuda.blockIdx.x * cuda.blockDim.x + lane
    for step in range(SIDE):
        rows[step] = reflected(row + step * DILATION - REACH, height)
        columns[step] = reflected(column + step * DILATION - REACH, width)
    for convolution in range(CONVOLUTIONS):
        sums[convolution] = 0
    for index in range(part, classes, cuda.blockDim.y):
        _convolve(logits[frame, index], weights[index], rows, columns, sums)
    for down in range(cuda.blockDim.y - 1 - part, SIDE, cuda.blockDim.y):
        source = image_index(reflected(row + down * DILATION - REACH, height), height, images.shape[1])
        sums[IMAGE_LEAF] += _convolve_image(images[frame, source], columns, width, image_weights, down)
    for convolution in range(CONVOLUTIONS):
        parts[part, convolution, lane] = sums[convolution]
    cuda.syncthreads()
    if part == 0 and column < width:
        for convolution in range(CONVOLUTIONS):
            sums[convolution] += biases[convolution]
            for other in range(1, cuda.blockDim.y):
                sums[convolution] += parts[other, convolution, lane]
        temperatures[frame, row, column] = tree_temperature(sums)


@shared
def _map_pixel(logits: Array, frame: int, row: int, column: int, temperature: Any, maps: Maps) -> None:
    best, top, second = 0, float32(-math.inf), float32(-math.inf)
    for index in range(logits.shape[1]):
        best, top, second = rank(best, top, second, index, logits[frame, index, row, column])
    total, scale = float32(0), float32(1) / temperature
    for index in range(logits.shape[1]):
        logit = logits[frame, index, row, column]
        total += float32(math.exp((logit - top) * scale)) + logit * float32(0)
    maps.classes[frame, row, column] = best
    maps.margins[frame, row, column] = top - second
    maps.temperatures[frame, row, column] = temperature
    maps.confidence[frame, row, column] = float32(1) / total


@cuda_kernel
def map_pixels(logits: Array, local: bool, maps: Maps) -> None:
    """A block sums its pixels by class before it adds them. float64 sums of float32 confidences are all but exact."""
    classes = cuda.shared.array(THREADS, int32)
    confidence = cuda.shared.array(THREADS, float32)  # the simulator would merge two on one line
    frame, thread = cuda.blockIdx.y, cuda.threadIdx.x
    row, column = divmod(cuda.grid(1), logits.shape[3])
    classes[thread] = -1
    if row < logits.shape[2]:
        temperature = maps.temperatures[frame, row, column] if local else maps.temperatures[frame, 0, 0]
        _map_pixel(logits, frame, row, column, temperature, maps)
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
    column, row, frame = cuda.grid(1), cuda.blockIdx.y, cuda.blockIdx.z
    if column < mask.shape[2]:
        down, across = upsampling.rows[row], upsampling.columns[column]
        top, left = int(down), int(across)
        bottom, right = top + (down > top), left + (across > left)
        best, highest = int(classes[frame, top, left]), float32(-math.inf)
        if not agree(corners_of(classes, frame, top, bottom, left, right)):
            for index in range(logits.shape[1]):
                corners = corners_of(logits[frame], index, top, bottom, left, right)
                logit = between(corners, down - float32(top), across - float32(left))
                best, highest = index if logit > highest else best, max(logit, highest)
        mask[frame, row, column] = best


def map_frames(
    logits: Any, images: Any, taps: Any, table: Temperatures, upsampling: Upsampling, maps: Maps, stream: Any = 0
) -> None:
    logits, images, taps, table, upsampling, maps = map(readable, (logits, images, taps, table, upsampling, maps))
    (frames, classes, height, width), (_, rows, columns) = logits.shape, maps.mask.shape
    launch(start_frames, (frames,), len(table.levels), stream, taps, table, maps)
    if local := len(table.logit_weights) > 0:
        lanes, parts = (
            min(WARP, width),
            min(MOST_PARTS, blocks_for(classes, 2), blocks_for(BUSY_THREADS, height * width)),
        )
        tree = table.logit_weights.reshape(classes, SIDE * SIDE * IMAGE_LEAF), table.image_weights, table.biases
        grid = blocks_for(width, lanes), height, frames
        launch(map_temperatures, grid, (lanes, parts), stream, logits, images, *tree, maps.temperatures)
    threads = min(THREADS, height * width)
    launch(map_pixels, (blocks_for(height * width, threads), frames), threads, stream, logits, local, maps)
    blocks, threads = (blocks_for(columns, THREADS), rows, frames), min(THREADS, columns)
    launch(upsample, blocks, threads, stream, logits, upsampling, maps.classes, maps.mask)
