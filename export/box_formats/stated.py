"""Boxes as a file of labels states them, before they are held against their image."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from sightcheck.export.annotations.marks import Shape, rectangle, turned
from sightcheck.export.annotations.splits import TRAINING, UNNAMED, by_split, held_out, split_of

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

    def only(self, images: Iterable[Path]) -> "StatedLabels":
        return self._replace(images={image: self.images[image] for image in images if image in self.images})

    def untrained(self, file: Path) -> "StatedLabels":
        """One file may label a whole data set, whose images were then parted into folders."""
        splits = by_split(self.images, self.folder)
        is_mixed = TRAINING in splits and len(splits) > 1 and split_of(file, self.folder) == UNNAMED
        return self.only(held_out(splits, file)) if is_mixed else self
