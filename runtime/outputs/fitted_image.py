"""Encoding a picture as well as a message's size allows."""

from typing import NamedTuple

import cv2

from sightcheck.runtime.frames.images import Image, shrunk

LOSSLESS_PIXELS = 160 * 160
QUALITIES = 92, 85, 75, 60
"""Below the last, JPEG's blocks hide more than a smaller picture does."""
SHRINK, SMALLEST_SIDE = 0.85, 64


class EncodedImage(NamedTuple):
    width: int
    height: int
    image: bytes


def fitted(image: Image, side: int, most_bytes: int) -> EncodedImage:
    """At most `side` pixels a side. One that cannot fit even at `SMALLEST_SIDE` comes back at that size."""
    height, width = (small := shrunk(image, side)).shape[:2]
    formats = [(".jpg", [cv2.IMWRITE_JPEG_QUALITY, quality, cv2.IMWRITE_JPEG_OPTIMIZE, 1]) for quality in QUALITIES]
    for suffix, settings in [(".png", [])] * (width * height <= LOSSLESS_PIXELS) + formats:
        if len(encoded := cv2.imencode(suffix, small, settings)[1]) <= most_bytes:
            break
    if len(encoded) > most_bytes and max(width, height) > SMALLEST_SIDE:
        return fitted(image, int(SHRINK * max(width, height)), most_bytes)
    return EncodedImage(width, height, encoded.tobytes())
