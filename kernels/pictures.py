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

AREA_TOP, AREA_BOTTOM, AREA_LEFT, AREA_RIGHT = range(4)
"""Of a picture in its image. A letterbox's bars would pass for a covered lens, and give contrast to a blank picture."""

ONE_LEVEL = 1 / 255
WHITE_LEVEL = 0.94
FLAT_SPREAD = 0.08
"""A cell is flat when it varies by less than this share of the picture's contrast."""


def whole_areas(frames: int, height: int, width: int) -> Array:
    """The areas, [frames, 4], of images without padding."""
    return np.tile(np.array([0, height, 0, width], np.int32), (frames, 1))


@shared
def _level(image: Array, row: int, column: int) -> int:
    """`image` has one row of interleaved channel bytes for each row of pixels."""
    line, first = np.uint32(row), np.uint32(3 * column)  # a signed index is tested for counting from the end
    return int(image[line, first]) + int(image[line, first + np.uint32(1)]) + int(image[line, first + np.uint32(2)])


@shared
def _band(start: int, stop: int, place: int) -> tuple[int, int]:
    first = start + place * (stop - start) // GRID
    return first, max(first + 1, start + (place + 1) * (stop - start) // GRID)


@shared
def cell_bounds(area: Array, cell: int) -> tuple[int, int, int, int]:
    """Top, bottom, left and right."""
    top, bottom = _band(area[AREA_TOP], area[AREA_BOTTOM], cell // GRID)
    left, right = _band(area[AREA_LEFT], area[AREA_RIGHT], cell % GRID)
    return top, bottom, left, right


@shared
def measure_cell(image: Array, area: Array, cell: int, total: int, measures: Array) -> None:
    """`total` is the sum of the cell's bytes. All count, so that any change tells a live camera from a frozen one."""
    top, bottom, left, right = cell_bounds(area, cell)
    down, along = (bottom - top - 1) // SAMPLED_ROWS + 1, (right - left - 1) // SAMPLED_COLUMNS + 1
    first, last, row = area[AREA_LEFT], area[AREA_RIGHT] - 1, top
    samples = levels = squares = curvature = white = 0
    while row < bottom:  # a range with a step would cost a division
        above, below, column = max(row - 1, area[AREA_TOP]), min(row + 1, area[AREA_BOTTOM] - 1), left
        while column < right:
            level = _level(image, row, column)
            upright = _level(image, above, column) + _level(image, below, column)
            across = _level(image, row, max(column - 1, first)) + _level(image, row, min(column + 1, last))
            samples += 1
            levels += level
            squares += level * level
            curvature += (upright + across - 4 * level) ** 2
            white += level > WHITE_LEVEL * 765
            column += along
        row += down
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
def _sum_columns(rows: Array, totals: Array) -> None:
    for byte in range(len(totals)):
        totals[byte] = 0
    for row in range(len(rows)):
        for byte in range(len(totals)):
            totals[byte] += rows[row, byte]


@kernel
def measure_pictures(images: Array, areas: Array, image_stats: Array) -> None:
    """`images` is uint8 [frames, height, 3 * width], and `image_stats` float64 [frames, IMAGE_STAT_COLUMNS]."""
    cells, totals = np.empty((CELLS, CELL_COLUMNS)), np.empty(images.shape[2], np.uint32)
    for frame in range(len(images)):
        image, area = images[frame], areas[frame]
        for cell in range(CELLS):
            top, bottom, left, right = cell_bounds(area, cell)
            if cell % GRID == 0:  # whole rows suit vector instructions better than a cell's short ones
                _sum_columns(image[top:bottom], totals)
            own, total = totals[3 * left : 3 * right], 0
            for byte in range(len(own)):
                total += own[byte]
            measure_cell(image, area, cell, total, cells[cell])
        summarise_cells(cells, image_stats[frame])
