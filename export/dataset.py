"""Class names and labelled images, as users lay them out."""

import unicodedata
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sightcheck.export.classification.class_names import ClassFinder
from sightcheck.export.listing import Listing, read_listing
from sightcheck.kernels.arrays import Array
from sightcheck.runtime.common.csv_files import loose
from sightcheck.runtime.common.errors import SightcheckError
from sightcheck.runtime.common.folder_walk import is_hidden
from sightcheck.runtime.common.text_files import read_text
from sightcheck.runtime.frames.image_files import images_under, is_image, name_order, require_full_range

MAX_CLASSES_MEGABYTES = 1
NAME_HEADINGS, INDEX_HEADINGS = ("class name", "label name"), ("class index", "label index")
LABEL_HEADINGS = ("label", *NAME_HEADINGS, *INDEX_HEADINGS, "class", "category", "target")


@dataclass(frozen=True)
class Dataset:
    source: Path
    """A folder or a CSV file."""
    paths: list[Path]
    labels: Array

    @property
    def folder(self) -> Path:
        """Every path starts with it."""
        return self.source.parent if self.source.is_file() else self.source

    def taken(self, rows: Iterable[int]) -> "Dataset":
        rows = list(rows)
        return Dataset(self.source, [self.paths[row] for row in rows], self.labels[rows])

    def thinned(self, count: int) -> "Dataset":
        """At most `count` images, evenly spread."""
        return self.taken(even_rows(len(self.paths), count))


def even_rows(length: int, count: int) -> Array:
    return np.linspace(0, length - 1, min(length, count)).round().astype(np.intp)


def _name(text: str) -> str:
    """macOS stores the accents of folder names as characters of their own."""
    return unicodedata.normalize("NFC", text.strip())


def _class_folders(folder: Path) -> dict[Path, list[Path]]:
    """Each class folder with its images."""
    if not folder.is_dir():
        raise SightcheckError(f"There is no folder or file {folder}: give a folder of class folders, or a CSV file.")
    entries = sorted((entry for entry in folder.iterdir() if not is_hidden(entry.name)), key=lambda e: _name(e.name))
    if loose := [entry for entry in entries if entry.is_file() and is_image(entry)]:
        raise SightcheckError(f"{loose[0]} has no class: move each image into its class's folder, or give a CSV file.")
    folders = {entry: images_under(entry) for entry in entries if entry.is_dir()}
    if not any(folders.values()):
        raise SightcheckError(f"{folder} holds no images: it needs a folder of images for each class.")
    return folders


def read_classes(path: Path, outputs: int) -> list[str]:
    if path.is_dir() or not path.exists():  # a pipe will do
        raise SightcheckError(f"There is no file {path}: give a text file with one class name a line.")
    classes = [_name(line) for line in read_text(path, MAX_CLASSES_MEGABYTES).rstrip().splitlines()]
    if "" in classes:
        raise SightcheckError(f"Line {classes.index('') + 1} of {path} is empty: give that class a name.")
    if len(classes) != outputs:
        raise SightcheckError(
            f"{path} names {len(classes)} classes, but the model has {outputs}: give one name a line, in output order."
        )
    return classes


def _labels(source: Path) -> list[str]:
    """The different ones, empty class folders included."""
    if source.is_file():
        return list(set(read_listing(source, LABEL_HEADINGS).values))
    labels = [_name(entry.name) for entry in _class_folders(source)]
    if garbled := [name for name in labels if name.encode(errors="replace").decode() != name]:
        raise SightcheckError(f"The folder name {garbled[0]!a} in {source} is not valid UTF-8: rename it.")
    return labels


def classes_from_folders(source: Path, outputs: int) -> list[str]:
    """In string order, as training libraries number them, unless the names are numbers themselves."""
    labels, indices = _labels(source), list(map(str, range(outputs)))
    if set(map(loose, labels)) <= set(indices):
        return indices
    if len(labels) != outputs:
        kind = "different labels" if source.is_file() else "class folders"
        raise SightcheckError(
            f"{source} has {len(labels)} {kind}, but the model has {outputs} classes: "
            "name them all, in output order, with --classes."
        )
    return _in_class_order(labels)


def has_names_of_its_own(source: Path, classes: list[str]) -> bool:
    """Whether it names every class in other words, such as WordNet ids, and in no order that is known to be wrong."""
    labels = _in_class_order(_labels(source))
    found = ClassFinder(classes).read(labels)
    in_order = all(place in found[label] for place, label in enumerate(labels) if found[label])
    return len(labels) == len(classes) and in_order and not all(found.values())


def _in_class_order(names: Collection[str]) -> list[str]:
    return sorted(names, key=int if all(name.isdecimal() for name in names) else str)


def read_dataset(source: Path, classes: list[str]) -> Dataset:
    dataset = _read_listed(source, classes) if source.is_file() else _read_folders(source, classes)
    require_full_range(dataset.paths)
    return dataset


def _read_listed(path: Path, classes: list[str]) -> Dataset:
    """In the order that class folders would give, so that both forms make one bundle."""
    listing = read_listing(path, LABEL_HEADINGS, classes)
    labels = listing.by_image(_numbered(listing, classes))
    paths = sorted(labels, key=lambda image: (classes[labels[image]], name_order(image)))
    return Dataset(path, paths, np.array([labels[image] for image in paths], np.intp))


def _numbered(listing: Listing, classes: list[str]) -> list[int]:
    """Labels are all names or all indices."""
    finder, labels = ClassFinder(classes), dict.fromkeys(listing.values)
    named, counted = ({label: find(label) for label in labels} for find in (finder.named, finder.counted))

    readings = [counted] if listing.heading in INDEX_HEADINGS else [named]
    if listing.heading not in NAME_HEADINGS + INDEX_HEADINGS:
        readings.append(counted)
    reading = max(readings, key=lambda each: sum(map(bool, each.values())))
    for label in labels:
        if len(reading[label]) != 1:
            problem = f"has the label {label[:80]!r}, which {finder.problem(label)}"
            raise listing.problem(listing.values.index(label), problem)
    if any(other != reading and all(other.values()) for other in readings):
        raise SightcheckError(
            f"The labels of {listing.path} could be the classes' names or their indices, which differ: "
            "head the column `class name` or `class index`."
        )
    return [reading[label][0] for label in listing.values]


def _read_folders(folder: Path, classes: list[str]) -> Dataset:
    paths: list[Path] = []
    labels: list[int] = []
    folders, finder = (
        {entry: images for entry, images in _class_folders(folder).items() if images},
        ClassFinder(classes),
    )
    found = finder.read([_name(entry.name) for entry in folders])
    for entry, images in folders.items():
        if len(found[name := _name(entry.name)]) != 1:
            raise SightcheckError(f"The folder {entry} {finder.problem(name)}.")
        paths += images
        labels += found[name] * len(images)
    return Dataset(folder, paths, np.array(labels, np.intp))
