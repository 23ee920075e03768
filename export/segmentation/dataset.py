"""Images and their masks, as users lay them out."""

import re
import unicodedata
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from sightcheck.export.annotations.files import DataFolder, absolute
from sightcheck.export.annotations.marks import Annotations
from sightcheck.export.annotations.splits import UNNAMED, held_out, split_named
from sightcheck.export.annotations.tools import TOOLS, read_annotations, reader_of
from sightcheck.export.dataset import Dataset, Sources
from sightcheck.export.listing import read_listing
from sightcheck.export.segmentation.label_maps import (
    BACKGROUND,
    IGNORED,
    NO_CLASS,
    ClassNumbers,
    LabelMap,
    find_label_map,
)
from sightcheck.export.segmentation.masks import MaskDrawing, MaskFile
from sightcheck.kernels.arrays import Array
from sightcheck.runtime.bundle.manifest import Preprocessing
from sightcheck.runtime.common.csv_files import loose
from sightcheck.runtime.common.errors import SightcheckError
from sightcheck.runtime.frames.image_files import images_under, name_order, require_full_range

MASK_HEADINGS = ("mask", "mask path", "label", "annotation", "target")
MASK_FOLDERS = {
    "images": ("masks", "labels", "annotations"),
    "jpegimages": ("segmentationclass",),
    "{}": ("{}annot", "{}_labels", "{}_masks"),
    "{}_images": ("{}_masks", "{}_labels"),
}
"""By a folder of images, the names that its masks' folder may have. A split's name stands in the braces."""
MASK_ENDING = re.compile(r"_(mask|L)$")


@dataclass(frozen=True)
class MaskedSet(Dataset):
    """Each label is a `MaskFile` or a `MaskDrawing`."""

    def mask(self, row: int, picture_shape: tuple[int, ...], preprocessing: Preprocessing) -> Array:
        return np.asarray(self.labels[row].read(self.paths[row], picture_shape, preprocessing.reduce_labels))

    def truth(self, row: int, picture_shape: tuple[int, ...], preprocessing: Preprocessing) -> Array:
        return resize_mask(self.mask(row, picture_shape, preprocessing), preprocessing.shape)


def read_masked_set(source: Path, classes: list[str], allows_foreign: bool = False) -> MaskedSet:
    """The images come in name order, as `estimate` reads them. A foreign class is one that the model lacks."""
    masks: dict[Path, MaskFile | MaskDrawing]
    if isinstance(found := _read_stated(source), Annotations):
        folder, numbers = found.folder, ClassNumbers(found.file, _drawn_names(found), classes, allows_foreign)
        masks = {image: MaskDrawing(marks, numbers) for image, marks in found.images.items()}
    else:
        folder, count = source.parent if source.is_file() else source, IGNORED if allows_foreign else len(classes)
        own = _label_map(source, found)
        mapping = (own, ClassNumbers(own.file, own.names, classes, allows_foreign)) if own else None
        masks = {image: MaskFile(mask, count, mapping) for image, mask in found.items()}
    require_full_range(paths := sorted(masks, key=name_order))
    return MaskedSet(str(source), folder, paths, np.fromiter((masks[path] for path in paths), object))


def name_classes(data: Sources, count: int) -> list[str]:
    """For a model that names none: those of the first set's labels if they are as many, or else the numbers."""
    if isinstance(found := _read_stated(data[0]), Annotations):
        names = list(_drawn_names(found).values())
        lists = [names, names[1:]]
    else:
        names = [name for _, name in sorted(own.names.items())] if (own := _label_map(data[0], found)) else []
        lists = [names, [name for name in names if loose(name) not in NO_CLASS]]
    return next((each for each in lists if len(each) == count), list(map(str, range(count))))


def _drawn_names(found: Annotations) -> dict[int, str]:
    drawn = sorted({shape.name for marks in found.images.values() for shape in marks.shapes})
    if not 0 < len(drawn) <= len(names := dict.fromkeys([BACKGROUND, *found.shape_classes, *drawn])) <= IGNORED:
        raise SightcheckError(f"{found.file} has shapes of {len(drawn)} classes: a segmenter takes 1 to {IGNORED}.")
    return dict(enumerate(names))


def _label_map(source: Path, masks: dict[Path, Path]) -> LabelMap | None:
    """The one nearest to the masks. A split's folder may have it one level up."""
    top = absolute(source.parent if source.is_file() else source)
    inside = [folder for folder in absolute(next(iter(masks.values()))).parents if folder.is_relative_to(top)]
    return find_label_map([*inside, top, *[top.parent] * (split_named([top.name]) != UNNAMED)])


def _read_stated(source: Path) -> Annotations | dict[Path, Path]:
    """A tool's shapes, or each image's mask."""
    if not source.exists():
        raise SightcheckError(f"There is no folder or file {source}: check the path.")
    if source.is_file() and not reader_of(source):
        listing = read_listing(source, MASK_HEADINGS)
        return listing.by_image(listing.files(listing.values))
    if found := (source.is_dir() and _read_folders(source)) or read_annotations(source):
        return found
    raise SightcheckError(
        f"The model scores each pixel, and so is taken for a segmenter: give {source} the two folders images and "
        f"masks, or give a CSV file of both, {TOOLS}. Models of depth or other amounts are not supported."
    )


def _places(folder: Path) -> list[tuple[Path, Path]]:
    """Each folder of images in it, with the folder of their masks. Roboflow keeps both in one."""
    children = {child.name.lower(): child for child in sorted(folder.glob("[!.]*")) if child.is_dir()}
    pairs = {
        children[images]: children[masks]
        for split in {name.removesuffix("_images") for name in children}
        for form, mask_forms in MASK_FOLDERS.items()
        for mask_form in reversed(mask_forms)
        if (images := form.format(split)) in children and (masks := mask_form.format(split)) in children
    }
    return sorted(pairs.items()) or [(folder, folder)] * any(folder.glob("[!.]*_mask.png"))


def _read_folders(folder: Path) -> dict[Path, Path]:
    splits: dict[str, list[tuple[Path, Path]]] = {}
    places = _places(folder) or [place for child in sorted(folder.glob("[!.]*")) for place in _places(child)]
    for place in places:
        splits.setdefault(split_named(place[0].relative_to(folder).parts), []).append(place)
    return {image: mask for place in held_out(splits, folder) for image, mask in _pair(*place).items()}


def _pair(image_folder: Path, mask_folder: Path) -> dict[Path, Path]:
    images, masks = _by_name(image_folder), _by_name(mask_folder)
    ended = {MASK_ENDING.sub("", name): mask for name, mask in masks.items() if MASK_ENDING.search(name)}
    if image_folder == mask_folder:
        images, masks = {name: image for name, image in images.items() if not MASK_ENDING.search(name)}, {}
    masks = ended | masks
    if (image_folder.parent / "ImageSets/Segmentation").is_dir():  # VOC has masks for only the images of its lists
        root = absolute(image_folder.parent)
        listed = set(DataFolder(root).unseen_images(root, "ImageSets/Segmentation"))
        images = {name: image for name, image in images.items() if absolute(image) in listed}
    if not images:
        raise SightcheckError(f"{image_folder} holds no images: put them there, and their masks in {mask_folder.name}.")
    if alone := [name for name in images if name not in masks]:
        name = alone[0] + "_mask" * (image_folder == mask_folder)
        raise SightcheckError(f"{images[alone[0]]} has no mask: save it as {mask_folder / name}.png.")
    return {image: masks[name] for name, image in images.items()}


def _by_name(folder: Path) -> dict[str, Path]:
    files: dict[str, Path] = {}
    for path in images_under(folder):
        name = unicodedata.normalize("NFC", path.relative_to(folder).with_suffix("").as_posix())
        if files.setdefault(name, path) != path:
            raise SightcheckError(f"{files[name]} and {path} have one name: keep one of them.")
    return files


def resize_mask(mask: Array, shape: tuple[int, ...]) -> Array:
    return np.asarray(cv2.resize(mask, shape[1::-1], interpolation=cv2.INTER_NEAREST_EXACT))
