"""Which part of a frame the model sees, and how it is resampled: the one way from a frame to the graph's input."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np

from sightcheck.runtime.frames.images import Image, halve, resize_into
from sightcheck.runtime.frames.video_picture import Pixels, resize_picture
from sightcheck.runtime.messages.choices import Interpolation, Resize

FILTER_REACH = 3
"""The widest filter reads this many of the model's pixels beyond the crop."""
PADDING = 114
"""The grey beside a letterboxed frame, as in Ultralytics and YOLOX."""


@lru_cache
def _edges(resize: Resize, rows: int, columns: int, most_rows: int, most_columns: int) -> tuple[int, int, int, int]:
    if not resize.startswith("letterbox"):
        return 0, most_rows, 0, most_columns
    scale = min(most_rows / rows, most_columns / columns)
    height, width = max(1, round(rows * scale)), max(1, round(columns * scale))
    top, left = ((most_rows - height) // 2, (most_columns - width) // 2) if resize == "letterbox" else (0, 0)
    return top, top + height, left, left + width


@dataclass(frozen=True)
class Framing:
    """The frame is resized to the model's size divided by `crop`, and the middle is kept.

    With `short-side` it keeps its proportions, and covers that size. With `letterbox` it keeps them too, and lies
    within that size: in the middle, or with `letterbox-corner` at the top left.
    """

    resize: Resize = "stretch"
    crop: float = 1
    interpolation: Interpolation = "fast"
    rounds_down: bool = False
    """Whether an odd margin's first half is the smaller, as in Transformers. torchvision rounds it to even."""

    @property
    def keeps_all(self) -> bool:
        return self.resize != "short-side" and self.crop == 1

    @property
    def pads(self) -> bool:
        return self.resize.startswith("letterbox")

    def area(self, source: Sequence[int], size: Sequence[int]) -> tuple[slice, slice]:
        """The rows and columns of the model's input that a frame of this shape fills."""
        top, bottom, left, right = self.edges(source, size)
        return slice(top, bottom), slice(left, right)

    def edges(self, source: Sequence[int], size: Sequence[int]) -> tuple[int, int, int, int]:
        """The top, bottom, left and right of that area."""
        return _edges(self.resize, source[0], source[1], size[0], size[1])

    def before_crop(self, size: Sequence[int]) -> tuple[int, int]:
        height, width = (math.floor(side / self.crop + 1e-6) for side in size[:2])
        return height, width

    def describe(self, size: Sequence[int]) -> str:
        height, width = self.before_crop(size)
        if self.resize == "stretch":
            text = f"stretch to {width}x{height}"
        elif self.pads:
            text = f"letterbox to {width}x{height}" + ("" if self.resize == "letterbox" else ", at the top left")
        else:
            text = f"resize the short side to {height}" if height == width else f"resize to cover {width}x{height}"
        text += "" if self.interpolation == "fast" else f" ({self.interpolation})"
        return text if self.keeps_all else f"{text}, keep the middle {size[1]}x{size[0]}"

    def fit_into(self, target: Image, picture: Pixels) -> None:
        if self.pads:
            rows, columns = self.area(picture.shape, target.shape)
            target[: rows.start] = target[rows.stop :] = PADDING
            target[rows, : columns.start] = target[rows, columns.stop :] = PADDING
            target = target[rows, columns]
        resize_picture(target, picture, self._fill)

    def _fill(self, target: Image, image: Image) -> None:
        """Either has three channels, or is one plane of a video's picture."""
        if self.interpolation != "fast":
            (Framing(interpolation=self.interpolation) if self.pads else self)._resample_into(target, image)
        elif self.pads:  # with no halving first, like the libraries that letterbox
            cv2.resize(image, target.shape[1::-1], dst=target, interpolation=cv2.INTER_LINEAR)
        elif self.keeps_all:
            resize_into(target, image)
        else:
            spans = self._spans(image.shape, target.shape)
            resize_into(target, image[tuple(slice(int(start), math.ceil(end)) for start, end in spans)])

    def _spans(self, source: Sequence[int], size: Sequence[int]) -> list[tuple[float, float]]:
        """The frame's rows and columns that are kept, rounded as a resize and then a crop would round them."""
        height, width = self.before_crop(size)
        if self.resize == "short-side":
            height, width = max(height, width * source[0] // source[1]), max(width, height * source[1] // source[0])
        spans = []
        for whole, resized, kept in zip(source, (height, width), size, strict=False):
            start = (resized - kept) // 2 if self.rounds_down else round((resized - kept) / 2)
            spans.append((start * whole / resized, (start + kept) * whole / resized))
        return spans

    def _resample_into(self, target: Image, image: Image) -> None:
        from PIL.Image import Resampling, fromarray

        (top, bottom), (left, right) = self._spans(image.shape, target.shape)
        height, width = target.shape[:2]
        down, across = (bottom - top) / height, (right - left) / width
        margin = math.ceil(FILTER_REACH * max(down, across, 1)) + 1
        row, column = max(0, int(top) - margin), max(0, int(left) - margin)
        image = image[row : int(bottom) + margin, column : int(right) + margin]
        box = np.array([left - column, top - row, right - column, bottom - row])
        # Pillow is slow on large frames. Halvings that leave it a factor of two or more hardly change its result.
        while self.interpolation != "nearest" and min(down, across) >= 4:
            image, box, down, across = halve(image), box / 2, down / 2, across / 2
        box = np.minimum(box, image.shape[1::-1] * 2)
        resized = fromarray(image).resize((width, height), Resampling[self.interpolation.upper()], tuple(box))
        target[:] = np.asarray(resized)


STRETCH = Framing()
