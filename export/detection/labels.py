"""Images and their labelled boxes, read from any of the formats and held against the images."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from typing_extensions import Self

from sightcheck.export.annotations.files import DataFolder, absolute, root_of
from sightcheck.export.annotations.marks import FRACTIONS
from sightcheck.export.annotations.parsing import problem
from sightcheck.export.annotations.tools import SUFFIXES, TOOLS
from sightcheck.export.box_formats import coco, tools, voc, yolo
from sightcheck.export.box_formats.stated import StatedImage, StatedLabels
from sightcheck.export.class_names import ClassFinder, tidy_name
from sightcheck.export.dataset import Dataset
from sightcheck.kernels.arrays import Array
from sightcheck.runtime.common.box_matching import CLASS, IGNORED
from sightcheck.runtime.common.errors import SightcheckError, WarnOnce
from sightcheck.runtime.frames.image_files import (
    QUARTER_TURNS,
    Unreadable,
    exif_orientation,
    name_order,
    opened,
    read_content,
    require_full_range,
)

log = logging.getLogger(__name__)
_warn = WarnOnce(log)

Format = Callable[[Path, DataFolder], StatedLabels | None]
"""Takes the file or folder that the user gave, and its data set's files. Gives None for another format's."""
FORMATS: dict[Format, tuple[str, ...]] = {
    coco.read: (".json",),
    yolo.read: (*yolo.YAML, ".txt"),
    voc.read: (".txt",),
    tools.read: SUFFIXES,
}
"""In the order that they are tried, each with the kinds of file that may be given in place of a folder."""

OVERHANG = 0.05
"""The share of its image's size by which a box may stick out without suspicion."""


@dataclass(frozen=True)
class BoxSet(Dataset):
    """Each label is float32 [objects, 6]: corners in the upright image's pixels, `CLASS` and `IGNORED`.

    An ignored box is a crowd or a difficult object: it is no miss, and a box found on it is no mistake.
    """

    sizes: dict[Path, tuple[int, int]]
    """Each image's upright width and height."""
    classes: list[str]
    """What `CLASS` counts through."""
    scored: list[int]
    """The classes that the labels list. Nothing is known of the objects of any other."""
    lists: dict[str, list[str]]
    """By source, the classes that it lists, if it has a list."""

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        classes = list(dict.fromkeys(name for part in parts for name in part.classes))
        whole = super().joined([part._renumbered([classes.index(name) for name in part.classes]) for part in parts])
        sizes = {path: size for part in parts for path, size in part.sizes.items()}
        lists = {source: names for part in parts for source, names in part.lists.items()}
        return replace(whole, sizes=sizes, classes=classes, scored=list(range(len(classes))), lists=lists)

    def _renumbered(self, numbers: Sequence[int]) -> Self:
        """Without the boxes of a class whose new number is negative."""
        labels, table = [boxes.copy() for boxes in self.labels], np.array(numbers, int)
        for boxes in labels:
            boxes[:, CLASS] = table[boxes[:, CLASS].astype(int)]
        return replace(self, labels=_ragged([boxes[boxes[:, CLASS] >= 0] for boxes in labels]))

    @property
    def is_scored(self) -> Array:
        """[classes]."""
        return np.isin(np.arange(len(self.classes)), self.scored)

    def numbered_as(self, classes: list[str]) -> "BoxSet":
        """With a model's classes. A listed class that the model lacks is left out if it has no box."""
        finder = ClassFinder(classes)
        meanings = finder.read([self.classes[index] for index in self.scored])
        drawn = set(np.concatenate(list(self.labels))[:, CLASS].astype(int).tolist())
        numbers = np.full(len(self.classes), -1)
        for index in self.scored:
            if len(found := meanings[name := self.classes[index]]) == 1:
                numbers[index] = found[0]
            elif index in drawn:
                raise SightcheckError(f"The class {name!r} of {self.source} {finder.problem(name)}.")
        scored = set(numbers.tolist()) - {-1}
        for source, names in self.lists.items():  # where a class was not labelled, its true boxes would count as false
            for label in sorted(scored - {numbers[self.classes.index(name)] for name in names}):
                _warn(
                    "%s does not list the class %r, so it is not scored.", source, classes[label], about=classes[label]
                )
                scored.remove(label)
        if self.lists and drawn and not scored:
            raise SightcheckError(f"{self.source} list no class in common: list the same classes in each.")
        kept = self._renumbered([number if number in scored else -1 for number in numbers.tolist()])
        return replace(kept, classes=classes, scored=sorted(scored), lists={})


def read_box_set(source: Path) -> BoxSet:
    """The images come in name order, as `estimate` reads them."""
    stated = _read_stated(absolute(source))
    drawn = {box.name for image in stated.images.values() for box in image.boxes}
    classes = list(dict.fromkeys(map(tidy_name, [*stated.classes, *sorted(drawn, key=lambda name: (len(name), name))])))
    numbers = {name: classes.index(tidy_name(name)) for name in drawn}
    sizes, labels, overhanging, unreadable = {}, [], [], []
    for path in sorted(stated.images, key=name_order):
        image = stated.images[path]
        try:
            sizes[path], shares = _upright_shares(path, image)
        except Unreadable as cause:
            unreadable.append(f"{path} {cause}")
            continue
        overhanging += [(image.boxes[row].place, image.file) for row in np.flatnonzero(shares.max(1) > 1 + OVERHANG)]
        rest = np.reshape([(numbers[box.name], box.ignored) for box in image.boxes], (-1, 2))
        labels.append(_without_slips(np.hstack([shares.clip(0, 1) * np.tile(sizes[path], 2), rest])))
    if not sizes:
        hint = unreadable[0] if unreadable else "Label some, and export them again"
        raise SightcheckError(f"{source} has no readable image. {hint}.")
    if unreadable:
        log.warning("Skipped %d unreadable images. %s.", len(unreadable), unreadable[0])
    _require_objects(source, np.concatenate(labels), overhanging)
    require_full_range(list(sizes))
    lists = {str(source): classes} if stated.classes else {}
    return BoxSet(
        str(source), stated.folder, list(sizes), _ragged(labels), sizes, classes, list(range(len(classes))), lists
    )


def _read_stated(source: Path) -> StatedLabels:
    if not source.exists():
        raise SightcheckError(f"There is no folder or file {source}: check the path.")
    formats = [read for read, suffixes in FORMATS.items() if source.is_dir() or source.suffix.lower() in suffixes]
    given = source if source.is_dir() else source.parent
    # A folder called `labels` may be a whole data set, or half of the one around it.
    for root in dict.fromkeys([given, root_of(given)] if formats else []):
        if (folder := DataFolder(root)).images or root == root_of(given):
            for read in formats:
                if stated := read(source, folder):
                    return stated
    raise SightcheckError(
        f"The model is a detector, and {source} holds no labelled boxes: give a folder with the images and their "
        f"labels as COCO JSON, YOLO text, Pascal VOC XML, {TOOLS}. Unpack an archive first."
    )


def _upright_shares(path: Path, image: StatedImage) -> tuple[tuple[int, int], Array]:
    """The image's upright width and height, and its boxes [objects, 4] as shares of them."""
    with opened(read_content(path)) as picture:
        turn = exif_orientation(picture)
        is_turned = turn in QUARTER_TURNS
        width, height = picture.size[::-1] if is_turned and picture.format != "TIFF" else picture.size
    size = image.size or (width, height)
    shares = np.reshape([box.corners for box in image.boxes], (-1, 4)) / np.tile(size, 2)
    is_sound = (shares[:, 2:] >= np.maximum(shares[:, :2], 0)).all(1) & (shares[:, :2] <= 1).all(1)
    if not is_sound.all():
        place = image.boxes[is_sound.argmin()].place
        raise problem(place, image.file, f"has a negative size, or lies outside {path}: correct the box")
    if size == FRACTIONS or not image.boxes:
        return (width, height), shares
    if _same_shape(size, (width, height)):
        if turn > 1 and (not is_turned or width == height):
            _warn(
                "Images in %s are turned by an EXIF tag. Their boxes are taken to fit the upright pictures: if they "
                "were drawn on the stored pixels, remove the tags.",
                path.parent,
                about=path.parent,
            )
        return (width, height), shares
    if not (is_turned and _same_shape(size, (height, width))):
        raise SightcheckError(
            f"{image.file} gives {path} as {size[0]:g} by {size[1]:g}, but it is {width} by {height}: give the images "
            "that were labelled."
        )
    shares = shares[:, [1, 0, 3, 2]]  # they were drawn on the stored pixels
    for axis, mirrored in enumerate((turn in (6, 7), turn in (7, 8))):
        if mirrored:
            shares[:, axis::2] = 1 - shares[:, axis::2][:, ::-1]
    return (width, height), shares


def _same_shape(first: Sequence[float], second: Sequence[float]) -> bool:
    """Whether one could be the other, resized."""
    return abs(first[0] * second[1] / (first[1] * second[0]) - 1) < 0.02


def _without_slips(boxes: Array) -> Array:
    """A click leaves a box without area, and a converter that is run twice writes each box twice."""
    kept = dict.fromkeys(tuple(row) for row in boxes.round(3).tolist() if row[2] > row[0] and row[3] > row[1])
    return np.array(list(kept), np.float32).reshape(-1, 6)


def _require_objects(source: Path, boxes: Array, overhanging: list[tuple[str, Path]]) -> None:
    if len(boxes) and boxes[:, IGNORED].all():
        raise SightcheckError(
            f"Every box of {source} is marked as a crowd or as difficult, and so ignored. CVAT marks masks that way: "
            "export them as boxes, or set `iscrowd` to 0."
        )
    if len(boxes) and boxes[:, :4].max() <= 1 + OVERHANG:
        raise SightcheckError(f"No box of {source} is over a pixel wide: give pixels, and not shares of the image.")
    if len(overhanging) > max(2, len(boxes) / 4):
        text = f"reaches past its image, as {len(overhanging)} of {len(boxes)} boxes do: check the order of the numbers"
        raise problem(*overhanging[0], f"{text}. COCO's are left, top, width and height")


def _ragged(labels: list[Array]) -> Array:
    return np.fromiter(labels, object, len(labels))
