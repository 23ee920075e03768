"""Images and their masks, as users lay them out."""

import logging
import unicodedata
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageOps

from sightcheck.export.dataset import Dataset
from sightcheck.export.listing import read_listing
from sightcheck.kernels.arrays import Array
from sightcheck.runtime.bundle.manifest import Preprocessing
from sightcheck.runtime.common.errors import SightcheckError, WarnOnce
from sightcheck.runtime.frames.image_files import (
    QUARTER_TURNS,
    Unreadable,
    exif_orientation,
    images_under,
    name_order,
    opened,
    read_content,
    require_full_range,
)
from sightcheck.runtime.messages.audit_sample import MODEL_NUMBERING

_warn = WarnOnce(logging.getLogger(__name__))

IGNORED = 255
MASK_HEADINGS = ("mask", "mask path", "label", "annotation", "target")


@dataclass(frozen=True)
class MaskedSet(Dataset):
    """Each label is the path of a mask."""

    classes: int
    """A mask that holds a number from this on is refused, apart from `IGNORED`."""

    def mask(self, row: int, picture_shape: tuple[int, ...], preprocessing: Preprocessing) -> Array:
        return read_mask(self.labels[row], self.classes, self.paths[row], picture_shape, preprocessing.reduce_labels)

    def truth(self, row: int, picture_shape: tuple[int, ...], preprocessing: Preprocessing) -> Array:
        return resize_mask(self.mask(row, picture_shape, preprocessing), preprocessing.shape)


def _by_name(folder: Path) -> dict[str, Path]:
    files: dict[str, Path] = {}
    for path in images_under(folder):
        name = unicodedata.normalize("NFC", path.relative_to(folder).with_suffix("").as_posix())
        if files.setdefault(name, path) != path:
            raise SightcheckError(f"{files[name]} and {path} have one name: keep one of them.")
    return files


def read_masked_set(source: Path, classes: int = IGNORED) -> MaskedSet:
    """The images come in name order, as `estimate` reads them."""
    masks = _read_listed(source) if source.is_file() else _read_folders(source)
    require_full_range(list(masks))
    return MaskedSet(source, list(masks), np.array(list(masks.values())), classes)


def _read_listed(path: Path) -> dict[Path, Path]:
    listing = read_listing(path, MASK_HEADINGS)
    masks = listing.by_image(listing.files(listing.values))
    return {image: masks[image] for image in sorted(masks, key=name_order)}


def _read_folders(folder: Path) -> dict[Path, Path]:
    if not ((folder / "images").is_dir() and (folder / "masks").is_dir()):
        raise SightcheckError(
            f"The model scores each pixel, and so is taken for a segmenter: give {folder} the two folders images and "
            "masks, or give a CSV file of both. Models of depth or other amounts are not supported."
        )
    images, masks = _by_name(folder / "images"), _by_name(folder / "masks")
    if not images:
        raise SightcheckError(f"{folder / 'images'} holds no images: put them there, and their masks in masks.")
    if alone := [name for name in images if name not in masks]:
        raise SightcheckError(f"{images[alone[0]]} has no mask: save it as {folder / 'masks' / alone[0]}.png.")
    return {image: masks[name] for name, image in images.items()}


def _upright(mask: Image.Image, image: Path) -> Image.Image:
    """A mask without a tag was drawn on the upright picture, unless its shape shows that it was not."""
    if exif_orientation(mask) == 1:
        with opened(read_content(image)) as picture:
            turn, (width, height) = exif_orientation(picture), picture.size
        if turn in QUARTER_TURNS and width != height:
            if (mask.width - mask.height) * (width - height) > 0 and picture.format != "TIFF":  # that size is upright
                mask.getexif()[ExifTags.Base.Orientation] = turn
        elif turn > 1:
            _warn(
                "Images in %s are turned by an EXIF tag that their masks lack. The masks are taken to fit the upright "
                "pictures: if they were drawn on the stored pixels, remove the images' tags.",
                image.parent,
                about=image.parent,
            )
    return ImageOps.exif_transpose(mask)


def read_mask(
    path: Path, classes: int, image: Path, image_shape: tuple[int, ...], reduce_labels: bool = False
) -> Array:
    """Class numbers as uint8 [height, width], at the mask's own size. OpenCV would give a palette's colours."""
    try:
        with opened(content := read_content(path)) as file:
            if file.format == "JPEG" or (file.format == "WEBP" and b"VP8L" not in content):
                raise SightcheckError(f"{path} is a lossy {file.format}, which blurs class numbers: save masks as PNG.")
            reduce_labels &= MODEL_NUMBERING not in file.info
            mask = np.asarray(_upright(file, image))
    except Unreadable as cause:
        raise SightcheckError(f"The mask {path} {cause}.") from None
    if mask.ndim == 3:  # grey saved as colour, or with alpha
        if mask.shape[2] > 2 and (mask[..., 1:3] != mask[..., :1]).any():
            raise SightcheckError(f"{path} holds colours: save class numbers, as a grey or palette PNG.")
        mask = mask[..., 0]
    if abs(np.log(mask.shape[0] * image_shape[1] / (mask.shape[1] * image_shape[0]))) > 0.05:
        raise SightcheckError(
            f"{path} is {mask.shape[1]} by {mask.shape[0]}, and its image {image_shape[1]} by {image_shape[0]} when "
            "upright: give a mask of the image's shape."
        )
    first = int(reduce_labels)
    if (strays := mask[((mask >= classes + first) & (mask != IGNORED)) | (mask < 0)]).size:
        other = " If they count from 1, give --reduce-labels." if strays[0] == classes else ""
        raise SightcheckError(
            f"{path} holds the value {strays[0]}: number the classes from {first} to {classes - 1 + first}, and use "
            f"255 for none.{other} Maps of depth or other amounts are not supported."
        )
    mask = mask.astype(np.uint8)
    return np.where(mask == IGNORED, mask, mask - 1) if reduce_labels else mask  # 0 wraps to 255


def resize_mask(mask: Array, shape: tuple[int, ...]) -> Array:
    return np.asarray(cv2.resize(mask, shape[1::-1], interpolation=cv2.INTER_NEAREST_EXACT))
