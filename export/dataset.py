"""Class names and labelled images, as users lay them out."""

import unicodedata
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sightcheck.kernels.compiler import Array
from sightcheck.runtime.errors import SightcheckError
from sightcheck.runtime.folder_names import folder_name
from sightcheck.runtime.image_files import is_image
from sightcheck.runtime.sources import images_under


@dataclass(frozen=True)
class Dataset:
    folder: Path
    paths: list[Path]
    labels: Array

    def thinned(self, count: int) -> "Dataset":
        """At most `count` images, evenly spread."""
        rows = even_rows(len(self.paths), count)
        return Dataset(self.folder, [self.paths[row] for row in rows], self.labels[rows])


def even_rows(length: int, count: int) -> Array:
    return np.linspace(0, length - 1, min(length, count)).round().astype(np.intp)


def _name(text: str) -> str:
    """macOS stores the accents of folder names as characters of their own."""
    return unicodedata.normalize("NFC", text.strip())


def _class_folders(folder: Path) -> dict[Path, list[Path]]:
    """Each class folder with its images."""
    if not folder.is_dir():
        raise SightcheckError(f"There is no folder {folder}: give one that holds a folder of images for each class.")
    entries = [entry for entry in sorted(folder.iterdir()) if not entry.name.startswith((".", "__MACOSX"))]
    if loose := [entry for entry in entries if entry.is_file() and is_image(entry)]:
        raise SightcheckError(f"{loose[0]} has no class: move each image into a folder named for its class.")
    folders = {entry: images_under(entry) for entry in entries if entry.is_dir()}
    if not any(folders.values()):
        raise SightcheckError(f"{folder} holds no images: it needs a folder of images for each class.")
    return folders


def read_classes(path: Path, outputs: int) -> list[str]:
    if path.is_dir() or not path.exists():  # a pipe will do
        raise SightcheckError(f"There is no file {path}: give a text file with one class name a line.")
    try:
        classes = [_name(line) for line in path.read_text(encoding="utf-8-sig").rstrip().splitlines()]
    except UnicodeDecodeError:
        raise SightcheckError(f"{path} is not UTF-8 text: save it as UTF-8, with one class name a line.") from None
    if "" in classes:
        raise SightcheckError(f"Line {classes.index('') + 1} of {path} is empty: give that class a name.")
    if len(classes) != outputs:
        raise SightcheckError(
            f"{path} names {len(classes)} classes, but the model has {outputs}: give one name a line, in output order."
        )
    return classes


def classes_from_folders(folder: Path, outputs: int) -> list[str]:
    """In string order, as training libraries number them, unless the names are numbers themselves."""
    classes = [_name(entry.name) for entry in _class_folders(folder)]
    if garbled := [name for name in classes if name.encode(errors="replace").decode() != name]:
        raise SightcheckError(f"The folder name {garbled[0]!a} in {folder} is not valid UTF-8: rename it.")
    if len(classes) != outputs:
        raise SightcheckError(
            f"{folder} has {len(classes)} class folders, but the model has {outputs} classes: "
            "name them all, in output order, with --classes."
        )
    return sorted(classes, key=int) if all(name.isdecimal() for name in classes) else classes


def read_dataset(folder: Path, classes: list[str]) -> Dataset:
    paths: list[Path] = []
    labels: list[int] = []
    escaped = {folder_name(name): name for name in classes} | {name: name for name in classes}
    for entry, images in _class_folders(folder).items():
        name = escaped.get(_name(entry.name), _name(entry.name))
        if not images:
            continue
        if name not in classes:
            raise SightcheckError(
                f"The folder {entry} is not in the class list: rename it, or correct export's --classes."
            )
        if classes.count(name) > 1:
            raise SightcheckError(f"The class list names {name!r} more than once: give each class its own name.")
        paths += images
        labels += [classes.index(name)] * len(images)
    return Dataset(folder, paths, np.array(labels, np.intp))
