"""Image statistics: the measures behind the input limits, the cause of a shift and the telling of scenes apart.

A picture is cut into a grid of cells. Each is measured alone, and the cells are then summarised.
"""

import math

import numpy as np

from sightcheck.kernels.arrays import Array
from sightcheck.kernels.compiler import kernel, shared

GRID = 8
CELLS = GRID * GRID
SAMPLED_ROWS, SAMPLED_COLUMNS = 3, 6

# Columns of a cell. Levels run from 0 to 1.
LEVEL, VARIANCE, CURVATURE, WHITE = range(4)
CELL_COLUMNS = 4

# Columns of a picture's statistics. The level of each cell follows them, as a thumbnail.
BRIGHTNESS, CONTRAST, SHARPNESS, GRAIN, FLAT_SHARE, WHITE_SHARE, FINGERPRINT, THUMBNAIL = range(8)
IMAGE_STAT_COLUMNS = THUMBNAIL + CELLS

ONE_LEVEL = 1 / 255
WHITE_LEVEL = 0.94
FLAT_SPREAD = 0.08
"""A cell is flat when it varies by less than this share of the picture's contrast."""


@shared
def _level(image: Array, row: int, column: int) -> int:
    return int(image[row, 3 * column]) + int(image[row, 3 * column + 1]) + int(image[row, 3 * column + 2])


@shared
def cell_bounds(image: Array, cell: int) -> tuple[int, int, int, int]:
    """Top, bottom, left and right. `image` has one row of interleaved channel bytes for each row of pixels."""
    height, width = image.shape[0], image.shape[1] // 3
    top, left = cell // GRID * height // GRID, cell % GRID * width // GRID
    bottom, right = max(top + 1, (cell // GRID + 1) * height // GRID), max(left + 1, (cell % GRID + 1) * width // GRID)
    return top, bottom, left, right


@shared
def measure_cell(image: Array, cell: int, total: int, measures: Array) -> None:
    """`total` is the sum of the cell's bytes. All count, so that any change tells a live camera from a frozen one."""
    height, width = image.shape[0], image.shape[1] // 3
    top, bottom, left, right = cell_bounds(image, cell)
    samples = levels = squares = curvature = white = 0
    for row in range(top, bottom, (bottom - top - 1) // SAMPLED_ROWS + 1):
        above, below = max(row - 1, 0), min(row + 1, height - 1)
        for column in range(left, right, (right - left - 1) // SAMPLED_COLUMNS + 1):
            level = _level(image, row, column)
            upright = _level(image, above, column) + _level(image, below, column)
            across = _level(image, row, max(column - 1, 0)) + _level(image, row, min(column + 1, width - 1))
            samples += 1
            levels += level
            squares += level * level
            curvature += (upright + across - 4 * level) ** 2
            white += level > WHITE_LEVEL * 765
    measures[LEVEL] = total / (765 * (bottom - top) * (right - left))
    measures[VARIANCE] = (squares * samples - levels * levels) / (765 * samples) ** 2
    measures[CURVATURE] = curvature / (765**2 * samples)
    measures[WHITE] = white / samples


@shared
def summarise_cells(cells: Array, image_stats: Array) -> None:
    level = square = curvature = white = fingerprint = 0.0
    for cell in range(CELLS):
        image_stats[THUMBNAIL + cell] = cells[cell, LEVEL]
        level += cells[cell, LEVEL] / CELLS
        square += (cells[cell, LEVEL] ** 2 + cells[cell, VARIANCE]) / CELLS
        curvature += cells[cell, CURVATURE] / CELLS
        white += cells[cell, WHITE] / CELLS
        fingerprint += math.sqrt(cell + 2.0) * (cells[cell, LEVEL] + cells[cell, CURVATURE])
    contrast = math.sqrt(max(square - level * level, 0.0))

    smoothness = flat = 0.0
    for cell in range(CELLS):
        smoothness += 1 / (cells[cell, CURVATURE] + ONE_LEVEL**2) / CELLS
        flat += (cells[cell, VARIANCE] <= (FLAT_SPREAD * contrast) ** 2) / CELLS
    image_stats[BRIGHTNESS] = level
    image_stats[CONTRAST] = contrast
    image_stats[SHARPNESS] = math.sqrt(curvature)
    image_stats[GRAIN] = 1 / math.sqrt(
        smoothness
    )  # a harmonic mean heeds the smoothest cells, where only noise is left
    image_stats[FLAT_SHARE] = flat
    image_stats[WHITE_SHARE] = white
    image_stats[FINGERPRINT] = fingerprint


@kernel
def measure_pictures(images: Array, image_stats: Array) -> None:
    """`images` is uint8 [frames, height, 3 * width], and `image_stats` float64 [frames, LOOK_COLUMNS]."""
    cells = np.empty((CELLS, CELL_COLUMNS))
    for frame in range(len(images)):
        image = images[frame]
        for cell in range(CELLS):
            top, bottom, left, right = cell_bounds(image, cell)
            total = 0
            for row in range(top, bottom):
                line = image[row, 3 * left : 3 * right]
                for byte in range(len(line)):
                    total += int(line[byte])
            measure_cell(image, cell, total, cells[cell])
        summarise_cells(cells, image_stats[frame])
