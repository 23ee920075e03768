"""Images and their masks, as users lay them out."""

import unicodedata
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from sightcheck.export.dataset import even_rows
from sightcheck.kernels.compiler import Array
from sightcheck.runtime.errors import SightcheckError
from sightcheck.runtime.sources import images_under

IGNORED = 255


@dataclass(frozen=True)
class MaskedSet:
    folder: Path
    images: list[Path]
    masks: list[Path]

    def thinned(self, count: int) -> "MaskedSet":
        """At most `count` images, evenly spread."""
        rows = even_rows(len(self.images), count)
        return MaskedSet(self.folder, [self.images[row] for row in rows], [self.masks[row] for row in rows])


def _by_name(folder: Path) -> dict[str, Path]:
    files: dict[str, Path] = {}
    for path in images_under(folder):
        name = unicodedata.normalize("NFC", path.relative_to(folder).with_suffix("").as_posix())
        if files.setdefault(name, path) != path:
            raise SightcheckError(f"{files[name]} and {path} have one name: keep one of them.")
    return files


def read_masked_set(folder: Path) -> MaskedSet:
    if not ((folder / "images").is_dir() and (folder / "masks").is_dir()):
        raise SightcheckError(
            f"The model scores each pixel, and so is taken for a segmenter: give {folder} the two folders images and "
            "masks. Models of depth or other amounts are not supported."
        )
    images, masks = _by_name(folder / "images"), _by_name(folder / "masks")
    if not images:
        raise SightcheckError(f"{folder / 'images'} holds no images: put them there, and their masks in masks.")
    if alone := [name for name in images if name not in masks]:
        raise SightcheckError(f"{images[alone[0]]} has no mask: save it as {folder / 'masks' / alone[0]}.png.")
    return MaskedSet(folder, list(images.values()), [masks[name] for name in images])


def read_mask(path: Path, classes: int, image_shape: tuple[int, ...]) -> Array:
    """Class numbers at the mask's own size. OpenCV would turn a palette's numbers into colours."""
    try:
        with Image.open(path) as file:
            is_lossy, mask = file.format == "JPEG", np.asarray(file)
    except (OSError, SyntaxError, Image.DecompressionBombError):
        raise SightcheckError(f"{path} is not a readable mask: check that the file is whole.") from None
    if is_lossy:
        raise SightcheckError(f"{path} is a JPEG, which blurs class numbers: save the masks as PNG.")
    if mask.ndim == 3:  # grey saved as colour, or with alpha
        if mask.shape[2] > 2 and (mask[..., 1:3] != mask[..., :1]).any():
            raise SightcheckError(f"{path} holds colours: save class numbers, as a grey or palette PNG.")
        mask = mask[..., 0]
    if abs(np.log(mask.shape[0] * image_shape[1] / (mask.shape[1] * image_shape[0]))) > 0.05:
        raise SightcheckError(
            f"{path} is {mask.shape[1]} by {mask.shape[0]}, and its image {image_shape[1]} by {image_shape[0]} when "
            "upright: give a mask of the image's shape."
        )
    if (strays := mask[((mask >= classes) & (mask != IGNORED)) | (mask < 0)]).size:
        raise SightcheckError(
            f"{path} holds the value {strays[0]}: number the classes from 0 to {classes - 1}, and use 255 for none. "
            "Maps of depth or other amounts are not supported."
        )
    return mask.astype(np.uint8)
