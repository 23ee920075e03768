"""Where in a fixed camera's picture something is, whether or not the detector gives it a box."""

import cv2
import numpy as np

from sightcheck.kernels.arrays import Array
from sightcheck.runtime.frames.images import Image

GRID = 32
NOISE, LEAST_CHANGE, MOST_CHANGE = 7.0, 0.1, 0.5
"""A cell has changed by so many times the median cell's change, kept within these shares of the picture's contrast."""
FILLED, EXPLAINED = 0.2, 0.5
"""Shares of cells: the least of a box that is at a place, and the least of the places that boxes explain."""


class Places:
    """The cells of a grid in which something moves, or was last seen to stand. Boxes are in the input's pixels."""

    STORED = {"thumbnails": "_thumbnails", "standing": "_standing"}

    def __init__(self) -> None:
        self._thumbnails, self._standing = np.zeros((2, GRID, GRID), np.float32), np.zeros((GRID, GRID), bool)
        self._changed = self._occupied = self._standing.copy()
        self._area = slice(0, 1), slice(0, 1)

    def look(self, image: Image, area: tuple[slice, slice]) -> None:
        """A cell must differ from both earlier looks, so that it holds what has come and not what has left."""
        grey = cv2.cvtColor(image[area], cv2.COLOR_BGR2GRAY).astype(np.float32)
        thumbnail = np.asarray(cv2.resize(grey, (GRID, GRID), interpolation=cv2.INTER_AREA))
        steps, contrast = abs(self._thumbnails - thumbnail), thumbnail.std()
        self._thumbnails[:] = thumbnail, self._thumbnails[0].copy()
        least = min(max(NOISE * np.median(steps), LEAST_CHANGE * contrast), MOST_CHANGE * contrast)
        self._changed, self._area = steps.min(0) > least, area
        self._occupied = self._changed | self._standing

    @property
    def is_deserted(self) -> bool:
        return not self._occupied.any()

    def count(self, boxes: Array) -> int:
        """How many of the boxes are at a place."""
        return int(_are_at(self._occupied, self._cells_of(boxes)).sum())

    def are_explained_by(self, boxes: Array) -> bool:
        return bool((self._occupied & self._cells_of(boxes).any(0)).sum() >= EXPLAINED * self._occupied.sum())

    def keep_standing(self, boxes: Array) -> None:
        """Those that do not move are expected at later looks, in place of any earlier ones."""
        cells = self._cells_of(boxes)
        self._standing[:] = cells[~_are_at(self._changed, cells)].any(0)

    def _cells_of(self, boxes: Array) -> Array:
        """[boxes, GRID, GRID]: the cells that each touches."""
        down, across = (np.linspace(span.start, span.stop, GRID + 1) for span in self._area)
        left, top, right, bottom = boxes[:, :4].T[..., None]
        rows, columns = (top < down[1:]) & (bottom > down[:-1]), (left < across[1:]) & (right > across[:-1])
        return np.asarray(rows[:, :, None] & columns[:, None])


def _are_at(places: Array, cells: Array) -> Array:
    return np.asarray((cells & places).sum((1, 2)) > FILLED * cells.sum((1, 2)))
