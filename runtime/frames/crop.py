"""The part of a camera's picture that its model is given."""

from dataclasses import replace
from pathlib import Path

from sightcheck.runtime.frames.frame import Frame
from sightcheck.runtime.frames.image_files import decode
from sightcheck.runtime.frames.region import Region


def area_of(crop: Region | None, shape: tuple[int, ...]) -> tuple[slice, slice]:
    """Rows and columns. They start at even numbers, since a video's pixels share their colour in pairs."""
    left, top, right, bottom = crop or (0, 0, 1, 1)
    return _span(top, bottom, shape[0]), _span(left, right, shape[1])


def cropped(frame: Frame, crop: Region | None) -> Frame:
    if not crop:
        return frame
    if (image := decode(frame.image) if isinstance(frame.image, Path) else frame.image) is None:
        return replace(frame, image=None)
    rows, columns = area_of(crop, image.shape)
    return replace(frame, image=image[rows, columns], origin=(columns.start, rows.start))


def _span(first: float, last: float, length: int) -> slice:
    start = min(round(first * length), length - 1) // 2 * 2
    return slice(start, max(start + 1, round(last * length)))
