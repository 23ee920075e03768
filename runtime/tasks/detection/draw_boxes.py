"""Draws a detector's boxes on its frame."""

from collections.abc import Sequence
from itertools import pairwise

import cv2
import numpy as np

from sightcheck.kernels.arrays import Array
from sightcheck.runtime.frames.images import Image

GREEN, AMBER, RED, BLACK = (83, 200, 0), (0, 190, 255), (70, 60, 255), (0, 0, 0)
TRUSTED, DOUBTED = 0.7, 0.5
"""A box is amber under the first probability. Under the second it is red, and dashed for those who cannot see red."""
LINES_A_SIDE, DASH_LINES, CAPTIONS_A_SIDE = 240, 5, 1100
FONT, SMALLEST_TEXT = cv2.FONT_HERSHEY_SIMPLEX, 0.33


def draw_boxes(picture: Image, corners: Array, labels: Sequence[str], probability: Array) -> None:
    """The best box comes first, and is drawn on top. A caption gives the class and the probability."""
    line, scale = max(1, min(picture.shape[:2]) // LINES_A_SIDE), min(picture.shape[:2]) / CAPTIONS_A_SIDE
    for box, label, chance in reversed([*zip(corners.round().astype(int).tolist(), labels, probability, strict=True)]):
        left, top, right, bottom = box
        colour = GREEN if chance >= TRUSTED else AMBER if chance >= DOUBTED else RED
        path = np.array([(left, top), (right, top), (right, bottom), (left, bottom), (left, top)])
        strokes = [path] if chance >= DOUBTED else _dashes(path, DASH_LINES * line)
        for shade, thickness in (BLACK, line + 2), (colour, line):
            cv2.polylines(picture, [stroke.astype(np.int32) for stroke in strokes], False, shade, thickness)
        _caption(picture, f"{label} {chance:.0%}", (left, top), colour, max(scale, SMALLEST_TEXT))


def _dashes(path: Array, length: int) -> list[Array]:
    dashes: list[Array] = []
    for start, end in pairwise(path):
        count = int(abs(end - start).sum()) // (2 * length) + 1
        dashes += list(np.linspace(start, end, 2 * count).reshape(count, 2, 2))
    return dashes


def _caption(picture: Image, text: str, corner: tuple[int, int], colour: Sequence[int], scale: float) -> None:
    """Above the corner, as far as the picture has room."""
    weight = max(1, round(2 * scale))
    (width, height), descent = cv2.getTextSize(text, FONT, scale, weight)
    left, bottom = max(0, min(corner[0], picture.shape[1] - width)), max(corner[1], height + descent)
    cv2.rectangle(picture, (left, bottom - height - descent), (left + width, bottom), colour, cv2.FILLED)
    cv2.putText(picture, text, (left, bottom - descent + 1), FONT, scale, BLACK, weight, cv2.LINE_AA)
