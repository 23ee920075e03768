"""Simulated fixed cameras, with a sensor's noise and a real encoder, and small things that happen before them."""

from collections.abc import Callable, Iterable, Iterator
from fractions import Fraction
from typing import Any, NamedTuple

import av
import cv2
import numpy as np

from sightcheck.kernels.arrays import Array
from sightcheck.runtime.frames.video_picture import Pixels, picture_of

RATE = 15
_LIVE = {"preset": "veryfast", "tune": "zerolatency", "g": str(2 * RATE)}
ENCODERS: dict[str, tuple[str, dict[str, str]]] = {
    "none": ("", {}),
    "MJPEG": ("mjpeg", {"qmin": "4", "qmax": "4"}),
    "H.264": ("libx264", _LIVE | {"crf": "23"}),
    "H.264, coarse": ("libx264", _LIVE | {"crf": "30"}),
    "H.264, steady rate": ("libx264", _LIVE | {"b": "1M", "maxrate": "1M", "bufsize": "1M"}),
    "H.265": ("libx265", _LIVE | {"preset": "ultrafast", "crf": "26", "x265-params": "log-level=none:pools=none"}),
    "MPEG-4": ("mpeg4", {"g": "12", "qmin": "4", "qmax": "4"}),
}


class Light(NamedTuple):
    gain: float
    noise: float
    """The sensor's, in levels."""


def photograph(scene: Array, light: Light) -> Array:
    """Neighbouring pixels share their noise, as after demosaicing."""
    grain = cv2.randn(np.empty(scene.shape, np.float32), np.zeros(3), np.full(3, 2.0 * light.noise))
    return np.asarray(cv2.addWeighted(scene, light.gain, cv2.blur(grain, (2, 2)), 1, 0, dtype=cv2.CV_8U))


def received(images: Iterable[Array], encoder: str) -> Iterator[Pixels]:
    """Each image as it leaves the decoder. No encoder here holds a frame back."""
    codec, options = ENCODERS[encoder]
    if not codec:
        yield from images
        return
    coder: Any = av.CodecContext.create(codec, "w")
    decoder: Any = av.CodecContext.create(coder.codec.canonical_name, "r")
    coder.pix_fmt, coder.options = "yuvj420p" if codec == "mjpeg" else "yuv420p", options
    coder.time_base, coder.framerate, coder.thread_count, decoder.thread_count = Fraction(1, RATE), RATE, 1, 1
    for number, image in enumerate(images):
        if not number:
            coder.height, coder.width = image.shape[:2]
        frame = av.VideoFrame.from_ndarray(image, "bgr24").reformat(format=coder.pix_fmt)
        frame.pts = number
        (packet,) = coder.encode(frame)
        yield picture_of(*decoder.decode(packet))


Event = Callable[[Array, tuple[int, int], int], Array]
"""From a float32 scene, a place in it and the frames since the event began, to the scene as it then is."""


def patch(side: int, step: float | tuple[float, float, float], speed: float = 0) -> Event:
    """A square that differs from the scene by `step` levels, and moves `speed` pixels a frame."""

    def event(scene: Array, place: tuple[int, int], age: int) -> Array:
        top, left = place
        columns = np.arange(scene.shape[1]) - left - speed * age
        cover = (np.minimum(columns + 1, side) - np.maximum(columns, 0)).clip(0, 1)
        towards_grey = np.where(scene[top : top + side, left : left + side].mean((0, 1)) < 128, 1, -1)
        changed = scene.copy()
        changed[top : top + side] += (cover[:, None] * towards_grey * step).astype(np.float32)
        return changed

    return event


def recoloured(scene: Array, place: tuple[int, int], age: int) -> Array:
    """A lamp goes from green to red, at the same brightness."""
    changed = scene.copy()
    changed[place[0] : place[0] + 12, place[1] : place[1] + 12] += np.array([0, -30, 59], np.float32)
    return changed


EVENTS: dict[str, Event] = {
    "6 pixels, 60 levels": patch(6, 60),
    "12 pixels, 25 levels": patch(12, 25),
    "24 pixels, 12 levels": patch(24, 12),
    "64 pixels, 8 levels": patch(64, 8),
    "colour alone": recoloured,
    "covered": lambda scene, *_: np.full_like(scene, scene.mean()),
    "defocused": lambda scene, *_: np.asarray(cv2.GaussianBlur(scene, (0, 0), 2)),
    "a tenth darker": lambda scene, *_: scene * np.float32(0.9),
    "knocked by 2 pixels": lambda scene, *_: np.roll(scene, 2, 1),
}
"""Sizes are in the camera's pixels, and levels are those of full light."""
