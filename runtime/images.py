"""Decoding and resizing: the only pixel work on the host, shared by calibration images and live frames."""

import re
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

Image = NDArray[np.uint8]
"""Height, width and three channels in OpenCV's order: blue, green, red."""

SUFFIXES = {".bmp", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"}


def name_order(path: Path) -> tuple[list[str | int], str]:
    """A sort key that puts frame10 after frame9."""
    parts = re.split(r"(\d+)", str(path))
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], str(path)


def is_image(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES and not path.name.startswith(".")


def decode(path: Path) -> Image | None:
    """The picture, upright as its EXIF data says, or None if the file is unreadable."""
    try:
        image = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_COLOR)
    except (OSError, cv2.error):
        return None
    return None if image is None else np.asarray(image, np.uint8)


def resize_into(target: Image, image: Image) -> None:
    """Stretch to the target's size. Exact halvings come first, as a cheap guard against aliasing."""
    height, width = target.shape[:2]
    while image.shape[0] >= 2 * height and image.shape[1] >= 2 * width:
        rows, columns = image.shape[0] // 2, image.shape[1] // 2
        image = np.asarray(cv2.resize(image[: 2 * rows, : 2 * columns], (columns, rows), interpolation=cv2.INTER_AREA))
    cv2.resize(image, (width, height), dst=target, interpolation=cv2.INTER_LINEAR)
