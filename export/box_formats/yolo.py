"""YOLO: a text file for each image, with the classes in `data.yaml` or in a list."""

import logging
import os
import re
from pathlib import Path
from typing import Any

import yaml
from pydantic import BaseModel, ValidationError

from sightcheck.export.annotations.files import DataFolder, absolute, path_parts, root_of
from sightcheck.export.annotations.marks import FRACTIONS
from sightcheck.export.annotations.parsing import problem
from sightcheck.export.annotations.splits import TEST, TRAINING, UNNAMED, VALIDATION, by_split, held_out, split_named
from sightcheck.export.box_formats.stated import StatedBox, StatedImage, StatedLabels
from sightcheck.export.class_lists import read_classes
from sightcheck.runtime.common.errors import SightcheckError, brief, first_problem
from sightcheck.runtime.common.text_files import read_text

log = logging.getLogger(__name__)

MAX_MEGABYTES = 16
YAML = (".yaml", ".yml")
CLASS_LISTS = ("classes.txt", ".names", "_darknet.labels")
ROW = re.compile(r"^\s*\S+([ \t,;]+-?[\d.]+(e-?\d+)?){4}", re.MULTILINE)
NAMES = re.compile(r"""\bnames['"]?\s*:""")
LARGEST_SHARE = 1.5
"""A box may reach past the image's edge. A number above this is taken for pixels."""


class DataYaml(BaseModel):
    names: list[str] | dict[int, str] = []
    path: str = ""
    train: str | list[str] = ""
    val: str | list[str] = ""
    valid: str | list[str] = ""
    test: str | list[str] = ""
    kpt_shape: Any = None


def read(source: Path, folder: DataFolder) -> StatedLabels | None:
    if source.suffix.lower() in YAML and source.is_file():
        file: Path | None = source
    elif any(map(_holds_rows, folder.files(".txt"))):
        file = _top([file for file in folder.files(*YAML) if file.is_relative_to(source)])
    else:
        return None
    config = _read_yaml(file) if file else None
    if file and config and any((splits := _splits(config, file, folder)).values()):
        folder = _folder_of(splits, folder)
        images = held_out({name: _images(places, folder) for name, places in splits.items()}, source)
    else:
        images = folder.unseen_images(source.parent if source == file else source)
    paired = folder.label_files(images, folder.files(".txt"), lambda file: "" if _holds_rows(file) else None)
    if not paired:
        return None
    if not config and (file := _top(_in(folder.root, *YAML)) or _top(_above(folder.root, *YAML))):
        config = _read_yaml(file)
        if file.parent != folder.root and _in(folder.root, *CLASS_LISTS):  # such a split numbers its own classes
            config.names = []
    names = _names(config) if config and config.names else _listed_names(folder, next(iter(paired.values())))
    stated = {image: StatedImage(image, []) for image in images}
    stated |= {image: read_rows(rows, names, bool(config and config.kpt_shape)) for image, rows in paired.items()}
    return StatedLabels(folder.root, stated, list(names.values()))


def class_names(folder: DataFolder, labels: Path) -> dict[int, str]:
    """Those that the data set gives for a file of labels, if any."""
    if file := _top(folder.files(*YAML)):
        return _names(_read_yaml(file))
    return _listed_names(folder, labels) if folder.files(*CLASS_LISTS) else {}


def _holds_rows(file: Path) -> bool:
    with file.open(encoding="utf-8-sig", errors="replace") as text:
        return ROW.search(text.read(500)) is not None


def _in(folder: Path, *suffixes: str) -> list[Path]:
    return [file for file in sorted(folder.glob("[!.]*")) if file.name.lower().endswith(suffixes)]


def _above(root: Path, *suffixes: str) -> list[Path]:
    """The data set's own files, for one who gives only a split's folder."""
    return [] if split_named([root.name]) == UNNAMED else _in(root.parent, *suffixes)


def _top(files: list[Path]) -> Path | None:
    """Of YAML files that name classes, the highest. An archive is often unpacked into a folder of its own."""
    files = sorted((file for file in files if NAMES.search(read_text(file, 1))), key=lambda file: len(file.parts))
    if len(files) > 1 and len(files[0].parts) == len(files[1].parts):
        raise SightcheckError(f"Both {files[0]} and {files[1]} list classes: give one of those files, or keep one.")
    return files[0] if files else None


def _read_yaml(file: Path) -> DataYaml:
    try:  # the base loader leaves all text as text, so that a class may be called `no` or `007`
        fields = yaml.load(read_text(file, 1), yaml.BaseLoader)
        return DataYaml.model_validate(fields)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise problem(f"Line {line}", file, f"is not valid YAML ({error.problem}): correct it") from None
    except (yaml.YAMLError, RecursionError) as error:
        raise SightcheckError(f"{file} is not valid YAML ({brief(error)}): correct it.") from None
    except ValidationError as error:
        raise SightcheckError(
            f"{file} is no YOLO data set ({first_problem(error)}): list the classes under `names`."
        ) from None


def _splits(config: DataYaml, file: Path, folder: DataFolder) -> dict[str, list[Path]]:
    """Each split's folders and lists. Roboflow names all three splits, even those that it did not write."""
    entries = {TRAINING: config.train, VALIDATION: config.val or config.valid, TEST: config.test}
    listed = {name: [entry] if isinstance(entry, str) else entry for name, entry in entries.items()}
    places = {name: {at: _locate(at, config.path, file) for at in each if at} for name, each in listed.items()}
    splits = {name: list(filter(None, each.values())) for name, each in places.items()}
    lost = [entry for entry, place in places[VALIDATION].items() if not place]
    if lost and any(splits.values()) and (splits[VALIDATION] or VALIDATION in by_split(folder.images, folder.root)):
        raise problem("`val`", file, f"names {lost[0][:200]!r}, which is not there: give its path from {file.parent}")
    return splits


def _locate(entry: str, base: str, file: Path) -> Path | None:
    """Under the YAML file's folder if it is there, since `path` mostly tells where the set lay in training."""
    parts, stated = path_parts(entry), absolute(file.parent / base.replace("\\", "/") / entry.replace("\\", "/"))
    endings = [parts[start:] for start in range(len(parts)) if split_named(parts[start:]) == split_named(parts)]
    beside = file.parent.joinpath(*parts)
    places = [stated, beside] if stated.is_relative_to(file.parent) else [beside, stated]
    places += [file.parent.joinpath(*ending) for ending in endings]
    return next((absolute(place) for place in places if os.path.exists(place)), None)  # noqa: PTH110


def _folder_of(splits: dict[str, list[Path]], folder: DataFolder) -> DataFolder:
    places = [place for each in splits.values() for place in each]
    if all(place.is_relative_to(folder.root) for place in places):
        return folder
    roots = [place.parent if place.is_file() else root_of(place) for place in places]
    return DataFolder(Path(os.path.commonpath(roots)))


def _images(places: list[Path], folder: DataFolder) -> list[Path]:
    lists = [folder.listed(place) for place in places if place.is_file()]
    inside = tuple(f"{place}{os.sep}" for place in places)
    return [*(image for each in lists for image in each), *(i for i in folder.images if str(i).startswith(inside))]


def _names(config: DataYaml) -> dict[int, str]:
    return dict(enumerate(config.names)) if isinstance(config.names, list) else dict(sorted(config.names.items()))


def _listed_names(folder: DataFolder, labels: Path) -> dict[int, str]:
    """From the list nearest to a file of labels. Without one, a class is known by its number."""
    lists = [*folder.files(*CLASS_LISTS), *_above(folder.root, *CLASS_LISTS)]
    if not lists:
        log.warning("%s has no data.yaml or classes.txt that names classes: taking the model's numbering.", folder.root)
        return {}
    nearest = max(lists, key=lambda file: len(os.path.commonpath([file, labels])))
    return dict(enumerate(read_classes(nearest, None)))


def read_rows(file: Path, names: dict[int, str], posed: bool = False) -> StatedImage:
    boxes = []
    for number, line in enumerate(read_text(file, MAX_MEGABYTES).split("\n"), 1):
        if not (cells := line.partition("#")[0].split()):
            continue
        place = f"Line {number}"
        if len(cells) == 1:
            cells = cells[0].split(",")
        try:
            label, *values = (float(cell.rstrip(",").replace(",", ".")) for cell in cells)
        except ValueError:
            values = []
        if len(values) < 4 or not label.is_integer() or label < 0:
            raise problem(place, file, "is no box: give a class's number, the centre's x and y, width and height")
        if names and int(label) not in names:
            raise problem(place, file, f"has the class {int(label)}, which has no name: number the classes from 0")
        # Keypoints, a track's number or a score may follow.
        values = values[:4] if posed else values[: len(values) // 2 * 2]
        if not all(abs(value) <= LARGEST_SHARE for value in values):
            raise problem(place, file, "has a number over 1: give shares of the image, and `kpt_shape` for poses")
        if len(values) == 4:
            x, y, width, height = values
            corners = x - width / 2, y - height / 2, x + width / 2, y + height / 2
        else:  # a polygon, or an oriented box
            corners = min(values[::2]), min(values[1::2]), max(values[::2]), max(values[1::2])
        boxes.append(StatedBox(corners, names.get(int(label), str(int(label))), False, place))
    return StatedImage(file, boxes, FRACTIONS)
