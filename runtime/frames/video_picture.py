"""A video's picture as its decoder left it. It gets its colours only at the size that is needed, if at all."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import TYPE_CHECKING

import cv2
import numpy as np

from sightcheck.kernels.arrays import Array
from sightcheck.runtime.frames.images import Image

if TYPE_CHECKING:
    from av import VideoFrame

CHROMA_STEPS = {
    f"yuv{full}{name}p": steps
    for name, steps in {"420": (2, 2), "422": (1, 2), "444": (1, 1)}.items()
    for full in ("", "j")
}
"""By FFmpeg's name for a format, how many rows and columns share one colour."""
BT601, BT709, BT2020 = (0.299, 0.114), (0.2126, 0.0722), (0.2627, 0.0593)
LUMA_WEIGHTS = {1: BT709, 2: BT601, 5: BT601, 6: BT601, 9: BT2020}
"""Of red and blue, by the stream's matrix code in H.273. Code 2 states none, and FFmpeg then encodes by BT.601."""
FULL_RANGE = 2
LEAST_SAVING, SMALL_BYTES = 2, 2**14
"""With fewer times the target's pixels, or in a small picture, FFmpeg colours them all sooner than we would a few."""

_converters = threading.local()


@dataclass(frozen=True, eq=False)
class VideoPicture:
    """Like an `Image`, it has a shape and can be cut, at even rows and columns."""

    frame: "VideoFrame"
    top: int
    left: int
    shape: tuple[int, int, int]

    @property
    def nbytes(self) -> int:
        return 3 * self.frame.height * self.frame.width // 2

    def __getitem__(self, area: tuple[slice, slice]) -> "VideoPicture":
        rows, columns = (range(side)[part] for side, part in zip(self.shape, area, strict=False))
        shape = len(rows), len(columns), 3
        return replace(self, top=self.top + rows.start, left=self.left + columns.start, shape=shape)

    def whole(self) -> Image:
        return _as_bgr(self.frame)[self.top : self.top + self.shape[0], self.left : self.left + self.shape[1]]

    def luma(self) -> Image:
        """[height, width], at no cost."""
        return self._plane(0, (1, 1))

    def resize_into(self, target: Image, resize: Callable[[Image, Image], None]) -> None:
        """Each plane is resized as a still picture would be, so the model and the oracle see the same sharpness."""
        frame, small = self.frame, np.empty((3, *target.shape[:2]), np.uint8)
        steps = CHROMA_STEPS[name := frame.format.name]
        for index, plane in enumerate(small):
            resize(plane, self._plane(index, steps if index else (1, 1)))
        matrix = _to_bgr(LUMA_WEIGHTS[frame.colorspace], frame.color_range == FULL_RANGE or "j" in name)
        cv2.transform(cv2.merge(tuple(small)), matrix, dst=target)

    def _plane(self, index: int, steps: tuple[int, int]) -> Image:
        plane, (down, across) = self.frame.planes[index], steps
        levels = np.frombuffer(memoryview(plane), np.uint8).reshape(-1, plane.line_size)
        bottom, right = self.top + self.shape[0] + down - 1, self.left + self.shape[1] + across - 1
        return levels[self.top // down : bottom // down, self.left // across : right // across]


Pixels = Image | VideoPicture


def picture_of(frame: "VideoFrame") -> Pixels:
    """Upright, as a phone's video states it. Rarer formats are converted at once."""
    turns = round(frame.rotation / 90) % 4
    if frame.format.name in CHROMA_STEPS and frame.colorspace in LUMA_WEIGHTS and not turns:
        return VideoPicture(frame, 0, 0, (frame.height, frame.width, 3))
    picture = _as_bgr(frame)
    return np.ascontiguousarray(np.rot90(picture[::-1] if turns and _is_mirrored(frame) else picture, turns))


def _is_mirrored(frame: "VideoFrame") -> bool:
    """`rotation` is that of the rows alone, so it takes a mirrored picture for one that is upside down."""
    matrix = np.frombuffer(memoryview(frame.side_data["DISPLAYMATRIX"]), np.int32).reshape(3, 3)
    return bool(np.linalg.det(matrix[:2, :2]) < 0)


def resize_picture(target: Image, picture: Pixels, resize: Callable[[Image, Image], None]) -> None:
    if isinstance(picture, VideoPicture) and picture.nbytes > LEAST_SAVING * target.size // 2 + SMALL_BYTES:
        picture.resize_into(target, resize)
    else:
        resize(target, whole(picture))


def whole(picture: Pixels) -> Image:
    return picture.whole() if isinstance(picture, VideoPicture) else picture


def _as_bgr(frame: "VideoFrame") -> Image:
    if not (converter := getattr(_converters, "own", None)):  # a frame's own would be set up anew for each
        from av.video.reformatter import VideoReformatter

        converter = _converters.own = VideoReformatter()
    return np.asarray(converter.reformat(frame, format="bgr24", threads=1).to_ndarray(), np.uint8)


@cache
def _to_bgr(weights: tuple[float, float], is_full_range: bool) -> Array:
    """[3, 4]: from Y, Cb, Cr and 1."""
    red, blue = weights
    black, luma_span, chroma_span = (0, 255, 255) if is_full_range else (16, 219, 224)
    luma = np.array([blue, 1 - red - blue, red])
    chroma = ([1, 0, 0] - luma) / (2 - 2 * blue), ([0, 0, 1] - luma) / (2 - 2 * red)
    back = np.linalg.inv(np.stack([luma * luma_span, *np.multiply(chroma, chroma_span)]) / 255)
    return np.column_stack([back, -back @ (black, 128, 128)])
