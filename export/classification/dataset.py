"""A classifier's labelled images, as class folders, a CSV file or a labelling tool's file."""

import logging
import os
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sightcheck.export.annotations.marks import Annotations
from sightcheck.export.annotations.parsing import problem
from sightcheck.export.annotations.splits import TRAINING, UNNAMED, held_out, split_named
from sightcheck.export.annotations.tools import TOOLS, one_held_out, read_annotations
from sightcheck.export.class_names import ClassFinder, tidy_name
from sightcheck.export.dataset import Dataset, Sources
from sightcheck.export.listing import ONE_EACH, ROBOFLOW_FILE, Listing, read_listing
from sightcheck.runtime.common.csv_files import loose
from sightcheck.runtime.common.errors import SightcheckError, WarnOnce
from sightcheck.runtime.common.folders import is_hidden
from sightcheck.runtime.frames.image_files import images_under, is_image, name_order, require_full_range

log = logging.getLogger(__name__)
_warn = WarnOnce(log)

NAME_HEADINGS, INDEX_HEADINGS = ("class name", "label name"), ("class index", "label index")
LABEL_HEADINGS = ("label", *NAME_HEADINGS, *INDEX_HEADINGS, "class", "category", "target")
ANOMALOUS, NORMAL = "anomalous", {"good", "normal", "ok", "okay", "pass", "healthy", "no defect", "defect free"}


class AnomalyFinder(ClassFinder):
    """Where the second class is `ANOMALOUS`, every kind of defect belongs to it."""

    def named(self, label: str) -> list[int]:
        if (found := super().named(label)) or self._classes[1:] != [ANOMALOUS] or loose(label).isdecimal():
            return found
        if not _is_normal(label):
            _warn("The label %r counts as %s.", label[:80], ANOMALOUS, about=label)
        return [int(not _is_normal(label))]


def _is_normal(label: str) -> bool:
    return loose(label.replace("_", " ").replace("-", " ")) in NORMAL


class Groups(NamedTuple):
    """Images by label."""

    folder: Path
    images: dict[str, list[Path]]
    places: dict[str, str]
    """What a message calls each label."""
    listed: Sequence[str] = ()
    """The classes in order, if the source lists them."""


def _read_stated(source: Path, classes: Sequence[str] = ()) -> Listing | Groups:
    if not source.exists():
        raise SightcheckError(f"There is no folder or file {source}: give a folder of class folders, or a CSV file.")
    entries = [] if source.is_file() else [each for each in source.iterdir() if not is_hidden(each.name)]
    folders = sorted((entry for entry in entries if entry.is_dir()), key=lambda entry: tidy_name(entry.name))
    loose_images = sorted(entry for entry in entries if entry.is_file() and is_image(entry))
    splits: dict[str, list[Path]] = defaultdict(list)
    for folder in folders:
        splits[split_named([folder.name])].append(folder)
    if len(folders) < 2 or loose_images or UNNAMED not in splits or {"images", "data"} & {f.name for f in folders}:
        if found := read_annotations(source):
            return _grouped(found, classes)
        tables = [*source.glob(ROBOFLOW_FILE), *source.glob(f"*/{ROBOFLOW_FILE}")]
        if file := source if source.is_file() else one_held_out(sorted(tables), source):
            return read_listing(file, LABEL_HEADINGS, classes)
    if loose_images:
        raise SightcheckError(
            f"{loose_images[0]} has no class: move each image into its class's folder, or give a CSV file, {TOOLS}."
        )
    splits.pop(UNNAMED, None)  # such as MVTec's `ground_truth`
    is_split = len(splits) > 1 and all(len(each) == 1 for each in splits.values())
    if is_split and not any(is_image(entry) for (folder,) in splits.values() for entry in folder.iterdir()):
        return _read_stated(held_out(splits, source)[0], classes)
    images: dict[str, list[Path]] = defaultdict(list)
    for folder in folders:
        images[tidy_name(folder.name)] += images_under(folder)
    if not any(images.values()):
        raise SightcheckError(f"{source} holds no images: it needs a folder of images for each class.")
    return Groups(source, images, {tidy_name(folder.name): f"The folder {folder}" for folder in folders})


def _grouped(found: Annotations, classes: Sequence[str]) -> Groups:
    """Tags that are none of the model's classes may stand beside the one that is."""
    images, finder, bare = defaultdict[str, list[Path]](list), ClassFinder(list(classes)), list[Path]()
    for image in sorted(found.images, key=name_order):
        place, tags = found.images[image].place, list(dict.fromkeys(map(tidy_name, found.images[image].tags)))
        if len(tags := [tag for tag in tags if finder.named(tag)] or tags) > 1:
            hint = "" if classes else ". If only one of them is a class, name the classes with --classes"
            raise problem(place, found.file, f"is both {tags[0][:80]!r} and {tags[1][:80]!r}: {ONE_EACH}{hint}")
        (images[tags[0]] if tags else bare).append(image)
    if not images:
        raise SightcheckError(f"The model is a classifier, and {found.file} labels no image as a whole: add classes.")
    if bare:
        log.warning("Skipped %d images of %s that have no label, such as %s.", len(bare), found.file, bare[0])
    places = {label: f"The label {label[:80]!r} of {found.file}" for label in images}
    return Groups(found.folder, dict(sorted(images.items())), places, list(map(tidy_name, found.tag_classes)))


def _labels(data: Sequence[Path], count: int, classes: Sequence[str] = ()) -> list[str]:
    """The different labels, empty class folders included: as a source lists them, if it lists `count`, or sorted."""
    labels, lists = set[str](), []
    for source in data:
        stated = _read_stated(source, classes)
        own = stated.values if isinstance(stated, Listing) else stated.images
        if garbled := [name for name in own if name.encode(errors="replace").decode() != name]:
            raise SightcheckError(f"The folder name {garbled[0]!a} in {source} is not valid UTF-8: rename it.")
        labels.update(own)
        lists.append(list(stated.listed))
    in_order = sorted(labels, key=int if all(name.isdecimal() for name in labels) else str)
    return next((each for each in lists if len(each) == count and labels <= set(each)), in_order)


def classes_from_labels(data: Sources, outputs: int) -> list[str]:
    """The labels in string order, as training libraries number them, unless they are listed, or numbers themselves."""
    labels, indices = _labels(data, outputs), list(map(str, range(outputs)))
    if set(map(loose, labels)) <= set(indices):
        return indices
    if len(labels) != outputs:
        raise SightcheckError(
            f"{data} has {len(labels)} different labels, but the model has {outputs} classes: "
            "name them all, in output order, with --classes."
        )
    return labels


def anomaly_classes(data: Sources) -> list[str] | None:
    """The normal class and then the other, if one label is plainly the normal one."""
    labels = sorted(_labels(data, 0), key=_is_normal, reverse=True)
    if sum(map(_is_normal, labels)) != 1:
        return None
    return labels if len(labels) == 2 else [labels[0], ANOMALOUS]


def has_names_of_its_own(data: Sources, classes: list[str]) -> bool:
    """Whether the labels name every class in other words, such as WordNet ids, in no order known to be wrong."""
    labels = _labels(data, len(classes), classes)
    found = ClassFinder(classes).read(labels)
    in_order = all(index in found[label] for index, label in enumerate(labels) if found[label])
    return len(labels) == len(classes) and in_order and not all(found.values())


def read_dataset(source: Path, classes: list[str]) -> Dataset:
    if isinstance(stated := _read_stated(source, classes), Listing):
        folder, labels = stated.path.parent, stated.by_image(_numbered(stated, classes))
        # In the order that class folders would give, so that both forms make one bundle.
        paths = sorted(labels, key=lambda image: (classes[labels[image]], name_order(image)))
    else:
        folder, paths = stated.folder, list(labels := _numbered_groups(stated, classes))
    require_full_range(paths := _without_training(paths, labels, folder, classes))
    return Dataset(str(source), folder, paths, np.array([labels[image] for image in paths], np.intp))


def _without_training(paths: list[Path], labels: dict[Path, int], folder: Path, classes: list[str]) -> list[Path]:
    """Splits may also lie within class folders, or show only in a file's paths."""
    finder, splits = ClassFinder(classes), defaultdict[str, list[Path]](list)

    @cache
    def split_of(parent: Path, label: int) -> str:
        names = Path(os.path.relpath(parent, folder)).parts
        own = next((place for place, name in enumerate(names) if label in finder.named(name)), None)
        return split_named(name for place, name in enumerate(names) if place != own)  # a class may be called `train`

    for image in paths:
        splits[split_of(image.parent, labels[image])].append(image)
    return held_out(splits, folder) if TRAINING in splits and len(splits) > 1 and UNNAMED not in splits else paths


def _numbered(listing: Listing, classes: list[str]) -> list[int]:
    """Each row's class. The labels are all names or all indices."""
    finder, labels = AnomalyFinder(classes), dict.fromkeys(listing.values)
    named, counted = ({label: find(label) for label in labels} for find in (finder.named, finder.counted))

    readings = [counted] if listing.heading in INDEX_HEADINGS else [named]
    if listing.heading not in NAME_HEADINGS + INDEX_HEADINGS:
        readings.append(counted)
    reading = max(readings, key=lambda each: sum(map(bool, each.values())))
    for label in labels:
        if len(reading[label]) != 1:
            text = f"has the label {label[:80]!r}, which {finder.problem(label)}"
            raise listing.problem(listing.values.index(label), text)
    if any(other != reading and all(other.values()) for other in readings):
        raise SightcheckError(
            f"The labels of {listing.path} could be the classes' names or their indices, which differ: "
            "head the column `class name` or `class index`."
        )
    return [reading[label][0] for label in listing.values]


def _numbered_groups(groups: Groups, classes: list[str]) -> dict[Path, int]:
    finder = AnomalyFinder(classes)
    found = finder.read([label for label, images in groups.images.items() if images])
    for label, meanings in found.items():
        if len(meanings) != 1:
            raise SightcheckError(f"{groups.places[label]} {finder.problem(label)}.")
    return {image: found[label][0] for label in found for image in groups.images[label]}
