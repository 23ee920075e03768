"""Pictures as arrays: taking them from a user, resizing them, and telling exact repeats."""

import zlib

import cv2
import numpy as np
from numpy.typing import NDArray

from sightcheck.runtime.common.errors import SightcheckError

Image = NDArray[np.uint8]
"""Height, width and three channels in OpenCV's order: blue, green, red."""


def as_bgr(image: object, rgb: bool) -> Image:
    """A user's array: grey or colour, with or without alpha."""
    if not isinstance(image, np.ndarray):
        raise SightcheckError(f"The frame is a {type(image).__name__}: pass a NumPy array of uint8.")
    channels = {(): 1, (1,): 1, (3,): 3, (4,): 4}.get(image.shape[2:])
    if image.dtype != np.uint8 or image.ndim < 2 or not image.size or channels is None:
        raise SightcheckError(
            f"The frame is {image.dtype} of shape {image.shape}: pass uint8 of shape (height, width, 3)."
        )
    if channels == 3 and not rgb:
        return image
    from_colour = cv2.COLOR_RGBA2BGR if rgb else cv2.COLOR_BGRA2BGR
    return np.asarray(cv2.cvtColor(image, cv2.COLOR_GRAY2BGR if channels == 1 else from_colour))


def halve(image: Image) -> Image:
    rows, columns = image.shape[0] // 2, image.shape[1] // 2
    return np.asarray(cv2.resize(image[: 2 * rows, : 2 * columns], (columns, rows), interpolation=cv2.INTER_AREA))


def shrunk(image: Image, longest_side: int) -> Image:
    scale = min(1, longest_side / max(image.shape[:2]))
    height, width = (max(1, round(side * scale)) for side in image.shape[:2])
    return np.asarray(cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA))


def resize_into(target: Image, image: Image) -> None:
    """Stretch to the target's size. Exact halvings come first, as a cheap guard against aliasing."""
    height, width = target.shape[:2]
    while image.shape[0] >= 2 * height and image.shape[1] >= 2 * width:
        image = halve(image)
    cv2.resize(image, (width, height), dst=target, interpolation=cv2.INTER_LINEAR)


def some_rows(image: Image) -> Image:
    """Rows at full size, since shrinking averages away the noise that shows a still camera to be alive."""
    return image[:: max(1, len(image) // 64)]


def fingerprint(image: Image) -> int:
    return zlib.crc32(some_rows(image).tobytes())
