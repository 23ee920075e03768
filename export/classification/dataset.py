"""A classifier's labelled images, as class folders or a CSV file."""

from collections.abc import Collection
from pathlib import Path

import numpy as np

from sightcheck.export.class_names import ClassFinder, tidy_name
from sightcheck.export.dataset import Dataset
from sightcheck.export.listing import Listing, read_listing
from sightcheck.runtime.common.csv_files import loose
from sightcheck.runtime.common.errors import SightcheckError
from sightcheck.runtime.common.folders import is_hidden
from sightcheck.runtime.frames.image_files import images_under, is_image, name_order, require_full_range

NAME_HEADINGS, INDEX_HEADINGS = ("class name", "label name"), ("class index", "label index")
LABEL_HEADINGS = ("label", *NAME_HEADINGS, *INDEX_HEADINGS, "class", "category", "target")


def _class_folders(folder: Path) -> dict[Path, list[Path]]:
    """Each class folder with its images."""
    if not folder.is_dir():
        raise SightcheckError(f"There is no folder or file {folder}: give a folder of class folders, or a CSV file.")
    entries = sorted((each for each in folder.iterdir() if not is_hidden(each.name)), key=lambda e: tidy_name(e.name))
    if loose := [entry for entry in entries if entry.is_file() and is_image(entry)]:
        raise SightcheckError(f"{loose[0]} has no class: move each image into its class's folder, or give a CSV file.")
    folders = {entry: images_under(entry) for entry in entries if entry.is_dir()}
    if not any(folders.values()):
        raise SightcheckError(f"{folder} holds no images: it needs a folder of images for each class.")
    return folders


def _labels(source: Path) -> list[str]:
    """The different labels of a source, empty class folders included."""
    if source.is_file():
        return list(set(read_listing(source, LABEL_HEADINGS).values))
    labels = [tidy_name(entry.name) for entry in _class_folders(source)]
    if garbled := [name for name in labels if name.encode(errors="replace").decode() != name]:
        raise SightcheckError(f"The folder name {garbled[0]!a} in {source} is not valid UTF-8: rename it.")
    return labels


def classes_from_folders(source: Path, outputs: int) -> list[str]:
    """The source's labels in string order, as training libraries number them, unless they are numbers themselves."""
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
    """Whether the source names every class in other words, such as WordNet ids, in no order known to be wrong."""
    labels = _in_class_order(_labels(source))
    found = ClassFinder(classes).read(labels)
    in_order = all(index in found[label] for index, label in enumerate(labels) if found[label])
    return len(labels) == len(classes) and in_order and not all(found.values())


def _in_class_order(names: Collection[str]) -> list[str]:
    return sorted(names, key=int if all(name.isdecimal() for name in names) else str)


def read_dataset(source: Path, classes: list[str]) -> Dataset:
    dataset = _read_listed(source, classes) if source.is_file() else _read_folders(source, classes)
    require_full_range(dataset.paths)
    return dataset


def _read_listed(path: Path, classes: list[str]) -> Dataset:
    """The images in the order that class folders would give, so that both forms make one bundle."""
    listing = read_listing(path, LABEL_HEADINGS, classes)
    labels = listing.by_image(_numbered(listing, classes))
    paths = sorted(labels, key=lambda image: (classes[labels[image]], name_order(image)))
    return Dataset(path, paths, np.array([labels[image] for image in paths], np.intp))


def _numbered(listing: Listing, classes: list[str]) -> list[int]:
    """Each row's class. The labels are all names or all indices."""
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
    folders = {entry: images for entry, images in _class_folders(folder).items() if images}
    finder = ClassFinder(classes)
    found = finder.read([tidy_name(entry.name) for entry in folders])
    for entry, images in folders.items():
        if len(found[name := tidy_name(entry.name)]) != 1:
            raise SightcheckError(f"The folder {entry} {finder.problem(name)}.")
        paths += images
        labels += found[name] * len(images)
    return Dataset(folder, paths, np.array(labels, np.intp))
