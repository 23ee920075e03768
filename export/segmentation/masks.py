"""An image's mask of class numbers, from a file of its own or from the shapes of a labelling tool."""

import logging
from dataclasses import dataclass, field
from pathlib import Path

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageOps

from sightcheck.export.annotations.marks import FRACTIONS, Marks
from sightcheck.export.segmentation.label_maps import IGNORED, ClassNumbers, LabelMap
from sightcheck.kernels.arrays import Array
from sightcheck.runtime.common.errors import SightcheckError, WarnOnce
from sightcheck.runtime.frames.image_files import QUARTER_TURNS, Unreadable, exif_orientation, opened, read_content
from sightcheck.runtime.messages.audit_sample import MODEL_NUMBERING

_warn = WarnOnce(logging.getLogger(__name__))


@dataclass(frozen=True)
class MaskFile:
    path: Path
    classes: int = IGNORED
    """Without a label map, a number from this on is refused, apart from `IGNORED`."""
    label_map: tuple[LabelMap, ClassNumbers] | None = field(default=None, compare=False)

    def read(self, image: Path, image_shape: tuple[int, ...], reduce_labels: bool = False) -> Array:
        """Class numbers as uint8 [height, width], at the mask's own size. OpenCV would give a palette's colours."""
        path = self.path
        try:
            with opened(content := read_content(path)) as file:
                if file.format == "JPEG" or (file.format == "WEBP" and b"VP8L" not in content):
                    raise SightcheckError(f"{path} is a lossy {file.format}, which blurs classes: save masks as PNG.")
                reduce_labels &= MODEL_NUMBERING not in file.info
                picture = _upright(file, image)
                by_colour = self.label_map[0].numbers_of(picture, path) if self.label_map else None
                mask = np.asarray(picture) if by_colour is None else by_colour
        except Unreadable as cause:
            raise SightcheckError(f"The mask {path} {cause}.") from None
        if mask.ndim == 3:  # grey saved as colour, or with alpha
            if mask.shape[2] > 2 and (mask[..., 1:3] != mask[..., :1]).any():
                raise SightcheckError(
                    f"{path} holds colours: put a labelmap.txt beside the masks' folder, with a line such as "
                    "`road:128,64,128::` for each class, or save class numbers as a grey or palette PNG."
                )
            mask = mask[..., 0]
        _require_shape(str(path), mask.shape, image_shape)
        if self.label_map:
            return self.label_map[1](mask if mask.dtype == np.uint8 else mask.astype(np.intp), path)
        classes, first = self.classes, int(reduce_labels)
        if (strays := mask[((mask >= classes + first) & (mask != IGNORED)) | (mask < 0)]).size:
            other = " If they count from 1, give --reduce-labels." if strays[0] == classes else ""
            raise SightcheckError(
                f"{path} holds the value {strays[0]}: number the classes from {first} to {classes - 1 + first}, and "
                f"use 255 for none.{other} Maps of depth or other amounts are not supported."
            )
        mask = mask.astype(np.uint8)
        return np.where(mask == IGNORED, mask, mask - 1) if reduce_labels else mask  # 0 wraps to 255


@dataclass(frozen=True, eq=False)
class MaskDrawing:
    marks: Marks
    numbers: ClassNumbers
    """Its 0 is the background."""

    def read(self, image: Path, image_shape: tuple[int, ...], reduce_labels: bool = False) -> Array:
        """Class numbers as uint8 [height, width], at the image's size."""
        if self.marks.size != FRACTIONS:
            _require_shape(f"{self.marks.place} of {self.numbers.file}", self.marks.size[::-1], image_shape)
        mask, own = np.zeros(image_shape[:2], np.uint8), {name: number for number, name in self.numbers.names.items()}
        for shape in self.marks.shapes:
            outline = shape.outline * mask.shape[::-1] / self.marks.size
            if shape.painted:
                painted, start = shape.painted(), outline.min(0)
                steps = (outline.max(0) - start) / painted.shape[::-1]
                placing = np.column_stack([np.diag(steps), start + steps / 2 - 0.5])
                spread = cv2.warpAffine(painted.astype(np.uint8), placing, mask.shape[::-1], flags=cv2.INTER_NEAREST)
                mask[spread > 0] = own[shape.name]
            else:
                _fill(mask, outline, own[shape.name])
        return self.numbers(mask, image)


def _fill(mask: Array, outline: Array, number: int) -> None:
    """Sets the pixels whose centres lie inside. OpenCV and Pillow also set those on the outline, and so swell it."""
    start, end = outline, np.roll(outline, -1, axis=0)
    top, bottom = np.rint([outline[:, 1].min(), outline[:, 1].max()]).clip(0, len(mask)).astype(int)
    heights = np.arange(top, bottom)[:, None] + 0.5
    rows, edges = np.nonzero((start[:, 1] <= heights) != (end[:, 1] <= heights))
    steps = end[edges] - start[edges]
    crossings = start[edges, 0] + (heights[rows, 0] - start[edges, 1]) * steps[:, 0] / steps[:, 1]
    flips = np.zeros((bottom - top, mask.shape[1] + 1), bool)
    np.logical_xor.at(flips, (rows, np.ceil(crossings - 0.5).clip(0, mask.shape[1]).astype(int)), True)
    mask[top:bottom][np.logical_xor.accumulate(flips[:, :-1], axis=1)] = number


def _require_shape(name: str, shape: tuple[float, ...], image_shape: tuple[int, ...]) -> None:
    if abs(np.log(shape[0] * image_shape[1] / (shape[1] * image_shape[0]))) > 0.05:
        raise SightcheckError(
            f"{name} is {shape[1]:g} by {shape[0]:g}, and its image {image_shape[1]} by {image_shape[0]} when "
            "upright: give a mask of the image's shape."
        )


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
