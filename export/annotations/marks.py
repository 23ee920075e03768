"""What a labelling tool says of its images, whatever the task."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sightcheck.kernels.arrays import Array

MAX_MEGABYTES = 256
MAX_PIXELS = 80_000_000
FRACTIONS = (1, 1)
"""The `size` of a picture whose marks are shares of its upright width and height."""


class Shape(NamedTuple):
    name: str
    outline: Array
    """[points, 2]: x and y."""
    painted: Callable[[], Array] | None = None
    """Gives bool [height, width], spread over the outline's box, for a shape that was painted with a brush."""
    is_crowd: bool = False

    def corners(self) -> tuple[float, float, float, float]:
        """Left, top, right and bottom."""
        start, end = self.outline.min(0), self.outline.max(0)
        if self.painted:
            points = np.argwhere((pixels := self.painted()).T)
            step = (end - start) / pixels.shape[::-1]
            start, end = (
                (start + points.min(0) * step, start + (points.max(0) + 1) * step) if len(points) else [start] * 2
            )
        return float(start[0]), float(start[1]), float(end[0]), float(end[1])


class Marks(NamedTuple):
    """One image's labels."""

    place: str
    """Where its file has them, such as "Task 3"."""
    tags: list[str]
    """Labels of the whole image."""
    shapes: list[Shape]
    """The lowest first."""
    size: tuple[float, float] = FRACTIONS
    """The width and height of the picture that was drawn on."""


class Annotations(NamedTuple):
    file: Path
    folder: Path
    """Every image lies under it."""
    images: dict[Path, Marks]
    tag_classes: Sequence[str] = ()
    shape_classes: Sequence[str] = ()
    """The classes that the file lists. Any other that it uses joins them."""


def rectangle(left: float, top: float, right: float, bottom: float) -> Array:
    return np.array([[left, top], [right, top], [right, bottom], [left, bottom]], float)


def ellipse(x: float, y: float, across: float, down: float) -> Array:
    """From its centre and its two radii."""
    angles = np.linspace(0, 2 * np.pi, 64, endpoint=False)
    return np.column_stack([x + across * np.cos(angles), y + down * np.sin(angles)])


def turned(outline: Array, degrees: float, pivot: Array) -> Array:
    """Clockwise, as seen on a screen."""
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return np.asarray((outline - pivot) @ np.array([[cos, sin], [-sin, cos]]) + pivot)


def require_finite(outline: Array) -> Array:
    if outline.ndim != 2 or outline.shape[1] != 2 or not (outline.size and np.isfinite(outline).all()):
        raise ValueError("its points are not pairs of numbers")
    return outline
