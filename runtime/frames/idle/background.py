"""Whether a frame shows the empty scene. In doubt it does not, and so is scored."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from sightcheck.kernels.arrays import Array
from sightcheck.runtime.common.errors import SightcheckError
from sightcheck.runtime.frames.crop import area_of
from sightcheck.runtime.frames.idle.light_model import BOXES, LightModel, roughness, shrink, smooth
from sightcheck.runtime.frames.image_files import decode, images_under
from sightcheck.runtime.frames.images import Image, fingerprint, resize_into
from sightcheck.runtime.frames.region import Region

log = logging.getLogger(__name__)

MAX_PICTURES = 200
SIGMAS = (10.0, 7.0, 6.0)
"""For each box. Noise that black cuts off has a long tail, which larger boxes average away."""
LEAST_STEP, LIGHT_SLACK = 1.5, 0.015
"""Rounding and compression move a level this far, and uneven light by this share of it."""
MOST_HIDDEN = 25.0
"""Where noise or darkness could hide an object that differs by more levels in the background's light, frames count."""
MOST_GAIN = 3.0
"""A plain scene that is brighter by more is taken for something else."""
BLACK = 4.0


class Background:
    """Any thread may ask it. Without a folder, the region is empty when it is plain."""

    def __init__(
        self, folder: Path | None, region: Region | None, shape: Sequence[int], crop: Region | None = None
    ) -> None:
        """The pictures are whole, and get the `crop` that the frames have had."""
        self._region = _slices(region or (0, 0, 1, 1), shape)
        pictures, self._fingerprints = _read(folder, shape, crop) if folder else ([np.zeros(shape, np.uint8)], [])
        self._view = LightModel(np.stack([shrink(picture[self._region]) for picture in pictures]))
        self._whole = LightModel(np.stack([shrink(picture) for picture in pictures])) if region else self._view
        if folder is None:
            return
        if (hidden := self._limit(-1, 0, 1, self._view.darkest).mean()) > MOST_HIDDEN:
            raise SightcheckError(
                f"The pictures in {folder} differ too much to tell an object by: keep only those of the empty scene, "
                "or give a --region in which nothing else moves."
            )
        # Half of a large object's step can be taken for a change of light.
        log.info("An object within about %.0f of 255 levels of the empty scene can pass for it.", 2 * hidden)
        if not self._whole.has_landmarks:
            log.warning("The empty scene is plain, so a lens cover as bright would pass for it: put a mark in view.")

    def may_repeat(self, mark: int) -> bool:
        """Whether the pictures show that this camera repeats itself exactly when nothing moves."""
        return len(set(self._fingerprints)) < len(self._fingerprints) or self._fingerprints == [mark]

    def is_empty(self, image: Image) -> bool:
        """`image` is the whole frame, stretched to the model's size."""
        picture = shrink(image[self._region])
        residual, level = self._view.unexplained(picture), float(picture.mean())
        noise, gain = roughness(residual), level / (self._view.brightest + BLACK) if self._fingerprints else 1
        limits = [self._limit(scale, noise, gain, level) for scale in range(len(BOXES))]
        if any((abs(smooth(residual, box)) > limit).any() for box, limit in zip(BOXES, limits, strict=True)):
            return False
        if not self._fingerprints:
            rest = self._whole.unexplained(shrink(image))
            return bool(limits[-1].mean() < MOST_HIDDEN and smooth(rest, 3).std() > LEAST_STEP + roughness(rest) / 2)
        if limits[-1].mean() > MOST_HIDDEN * min((level + BLACK) / (self._view.darkest + BLACK), 1):
            return False
        if self._view.has_landmarks:
            return self._view.recognises(picture)
        return gain < MOST_GAIN and self._whole.recognises(shrink(image))

    def _limit(self, scale: int, noise: float, gain: float, level: float) -> Array:
        """How far each box's mean can be off in an empty scene."""
        usual = self._view.spreads[scale] * max(gain, 1)
        return np.asarray(SIGMAS[scale] * np.maximum(usual, noise / BOXES[scale]) + LEAST_STEP + LIGHT_SLACK * level)


def _slices(region: Region, shape: Sequence[int]) -> tuple[slice, slice]:
    left, top, right, bottom = region
    if not (0 <= left < right <= 1 and 0 <= top < bottom <= 1):
        raise SightcheckError(
            "--region takes left, top, right and bottom as shares of the picture: give, say, 0.25 0 0.75 1."
        )
    rows, columns = (
        slice(round(a * n), round(b * n)) for a, b, n in ((top, bottom, shape[0]), (left, right, shape[1]))
    )
    if min(rows.stop - rows.start, columns.stop - columns.start) < BOXES[-1]:
        raise SightcheckError(f"The region is under {BOXES[-1]} of the model's pixels across: give a larger --region.")
    return rows, columns


def _read(folder: Path, shape: Sequence[int], crop: Region | None) -> tuple[list[Image], list[int]]:
    if not folder.is_dir():
        raise SightcheckError(f"There is no folder {folder}: give --background one with pictures of the empty scene.")
    paths, pictures, fingerprints = images_under(folder), [], []
    for path in paths[:: len(paths) // (MAX_PICTURES + 1) + 1]:
        if (image := decode(path)) is None:
            raise SightcheckError(f"{path} is not a readable image: remove it from the background.")
        pictures.append(np.zeros(shape, np.uint8))
        resize_into(pictures[-1], image := image[area_of(crop, image.shape)])
        fingerprints.append(fingerprint(image))
    if not pictures:
        raise SightcheckError(f"{folder} holds no images: put some pictures of the empty scene there.")
    return pictures, fingerprints
