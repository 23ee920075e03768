"""Boxes as a file of labels states them, before they are held against their image."""

from pathlib import Path
from typing import NamedTuple

from sightcheck.export.annotations.marks import Shape, rectangle, turned

Corners = tuple[float, float, float, float]


def around(corners: Corners, degrees: float) -> Corners:
    """In COCO and VOC too, CVAT states a turned box as it lay before it was turned about its centre."""
    if not degrees:
        return corners
    return Shape("", turned(outline := rectangle(*corners), degrees, outline.mean(0))).corners()


class StatedBox(NamedTuple):
    corners: Corners
    """Left, top, right and bottom."""
    name: str
    ignored: bool
    place: str
    """Where its file has it, such as "Line 3"."""


class StatedImage(NamedTuple):
    file: Path
    """Where its boxes are written."""
    boxes: list[StatedBox]
    size: tuple[float, float] | None = None
    """The width and height of the picture that was drawn on. Without them, it is the upright image."""


class StatedLabels(NamedTuple):
    folder: Path
    """Every image lies under it."""
    images: dict[Path, StatedImage]
    classes: list[str]
    """Those that the labels list. Any other that has a box joins them."""
