"""Image files: which they are, their order, and decoding. Shared by calibration images and live frames."""

import re
from pathlib import Path

import cv2
import numpy as np

from sightcheck.runtime.images import Image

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
