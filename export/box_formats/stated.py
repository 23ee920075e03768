"""Boxes as a file of labels states them, before they are held against their image."""

from pathlib import Path
from typing import NamedTuple

Corners = tuple[float, float, float, float]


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
