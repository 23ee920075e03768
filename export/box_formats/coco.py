"""COCO JSON: one file that holds a split's images, boxes and classes."""

import logging
import re
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from sightcheck.export.annotations.files import DataFolder
from sightcheck.export.annotations.parsing import holds, problem
from sightcheck.export.annotations.splits import UNNAMED, by_split, held_out, own_split, split_named, split_of
from sightcheck.export.annotations.tools import reader_of
from sightcheck.export.box_formats.stated import StatedBox, StatedImage, StatedLabels, around
from sightcheck.runtime.common.errors import SightcheckError, first_problem
from sightcheck.runtime.common.text_files import read_text

log = logging.getLogger(__name__)

MAX_MEGABYTES = 256

Id = Annotated[str, BeforeValidator(lambda value: value if value is None else str(value).removesuffix(".0"))]
"""Converters write one id as 7, 7.0 and "7"."""


class CocoRecord(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True, allow_inf_nan=False)


class CocoImage(CocoRecord):
    id: Id
    file_name: str
    width: float | None = None
    height: float | None = None


class CocoCategory(CocoRecord):
    id: Id
    name: str
    supercategory: str | None = None


class CvatAttributes(CocoRecord):
    rotation: float = 0


class CocoAnnotation(CocoRecord):
    image_id: Id
    category_id: Id
    bbox: tuple[float, float, float, float]
    iscrowd: bool | None = None
    ignore: bool | None = None
    attributes: CvatAttributes | Any = Field(None, union_mode="left_to_right")


class CocoFile(CocoRecord):
    images: list[CocoImage]
    annotations: list[CocoAnnotation]
    categories: list[CocoCategory]
    info: Any = None


def read(source: Path, folder: DataFolder) -> StatedLabels | None:
    files = [file for file in folder.files(".json") if is_coco(file)] if source.is_dir() else [source]
    if not (files := [file for file in files if not reader_of(file)]):
        return None
    # COCO itself, and Datumaro, keep files of keypoints and of stuff beside those of the boxes.
    files = [file for file in files if file.name.startswith("instances")] or files
    splits = by_split(files, folder.root)
    if source.is_dir() and source != folder.root and (split := split_named([source.name])) != UNNAMED:
        if not (files := splits[split] or [file for file in files if own_split(file, folder.root) == UNNAMED]):
            return None
        splits = {split: files}
    if len(files := held_out(splits, source)) > 1:
        raise SightcheckError(f"{source} holds both {files[0]} and {files[1]}: give one of those files in its place.")
    stated = read_file(files[0], folder)
    if not (images := folder.taken_from(files[0], stated.images, source)) and stated.images:
        return None
    if source.is_dir():  # other labels may lie beside it
        log.info("Reading the boxes of %s.", files[0])
    return stated._replace(images=images)


def is_coco(path: Path) -> bool:
    return all(holds(path, re.compile(key)) for key in (b'"file_name"', b'"annotations"'))


def read_file(path: Path, folder: DataFolder) -> StatedLabels:
    try:
        coco = CocoFile.model_validate_json(read_text(path, MAX_MEGABYTES))
    except ValidationError as error:
        raise SightcheckError(
            f"{path} is not COCO JSON ({first_problem(error)}): correct it, or export the labels as COCO."
        ) from None
    names: dict[str, str] = {}
    for number, category in enumerate(coco.categories, 1):
        if names.setdefault(category.id, category.name) != category.name:
            raise problem(f"Category {number}", path, f"repeats the id {category.id}: give each class its own")
    # Label Studio states the size of the stored pixels, yet draws on the upright picture.
    sized = not (isinstance(coco.info, dict) and coco.info.get("contributor") == "Label Studio")
    images, paths, split = dict[Path, StatedImage](), dict[str, Path](), split_of(path, folder.root)
    for number, entry in enumerate(coco.images, 1):
        # CVAT keeps the images of `instances_day.json` in `day`, and names every video's frames alike.
        subset = f"{path.stem.removeprefix('instances_')}/" * (len(folder.alike(entry.file_name, split)) > 1)
        image = folder.image(subset + entry.file_name, f"Image {number}", path, split)
        if paths.get(entry.id) != image and (entry.id in paths or image in images):
            raise problem(f"Image {number}", path, "repeats an earlier one's id or file: list each image once")
        size = (entry.width, entry.height) if sized and entry.width and entry.height else None
        paths[entry.id], images[image] = image, StatedImage(path, [], size)
    for number, note in enumerate(coco.annotations, 1):
        place, (left, top, width, height) = f"Annotation {number}", note.bbox
        if note.image_id not in paths:
            raise problem(place, path, f"has the image_id {note.image_id}, which `images` lacks: add it there")
        if note.category_id not in names:
            raise problem(place, path, f"has the category_id {note.category_id}, which `categories` lacks: add it")
        degrees = note.attributes.rotation if isinstance(note.attributes, CvatAttributes) else 0
        corners, ignored = around((left, top, left + width, top + height), degrees), bool(note.iscrowd or note.ignore)
        images[paths[note.image_id]].boxes.append(StatedBox(corners, names[note.category_id], ignored, place))
    # Roboflow lists the project's name as a category above the classes.
    above = {category.supercategory for category in coco.categories}
    classes = [each.name for each in coco.categories if not (each.supercategory == "none" and each.name in above)]
    return StatedLabels(folder.root, images, classes)
