"""Paints a segmenter's maps over its frame."""

import cv2
import numpy as np

from sightcheck.kernels.arrays import Array
from sightcheck.runtime.frames.images import Image

RED, YELLOW, BLACK = (30, 20, 255), (0, 235, 255), (0, 0, 0)
TINT, FULL_WARNING = 0.35, 0.5
"""How much of the frame each hides."""
TRUSTED, DOUBTED = 0.7, 0.5
"""Red sets in under the first probability. Under the second it is full, and striped for those who cannot see red."""
UNFAMILIAR, STRAY_CELLS = 0.5, 2
"""One clean cell in a hundred passes the mark, so only larger regions are outlined."""
LINES_A_SIDE, STRIPES_A_SIDE = 240, 30
MIDDLE_GREY = 0.45
TINTS = (
    "#38b6ff #00c853 #ffffff #5a3cff #00ffd0 #a8ff3c #000000 #007a78 #b45cff #0040c0 #4b7a00 #b0c4ff "
    "#b4ffc8 #46008c #5a7896 #00ff00"
)
"""They leave red and yellow to the warnings, and repeat where there are more classes."""
PALETTE = np.resize(np.frombuffer(bytes.fromhex(TINTS.replace("#", "")), np.uint8), (256, 1, 3))[..., ::-1].copy()


def _backdrop(image: Image) -> Image:
    """Grey, so that the scene's own colours mislead nobody, and lifted where it is too dark to show through."""
    grey = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
    gamma = np.log(MIDDLE_GREY) / np.log(np.clip(cv2.mean(grey)[0] / 255, 0.05, MIDDLE_GREY))
    lifted = cv2.LUT(grey, (255 * np.linspace(0, 1, 256) ** gamma).round().astype(np.uint8))
    return np.asarray(cv2.cvtColor(lifted, cv2.COLOR_GRAY2BGR))


def paint(image: Image, colours: Image, cover: Array) -> Image:
    """`cover` is float32, from 0 to 1."""
    size = image.shape[1::-1]
    cover = cv2.resize(cover, size)
    return np.asarray(cv2.blendLinear(cv2.resize(colours, size), _backdrop(image), cover, 1 - cover))


def draw_overlay(image: Image, mask: Array, probability: Array, unfamiliar: Array) -> Image:
    """The three maps may each have any resolution."""
    (height, width), size = mask.shape, mask.shape[::-1]
    warning = np.clip((TRUSTED - cv2.resize(probability, size)) / (TRUSTED - DOUBTED), 0, 1, dtype=np.float32)
    period = max(6, min(size) // STRIPES_A_SIDE)
    diagonals = np.lib.stride_tricks.sliding_window_view(np.arange(height + width - 1) % period < period / 6, width)
    red = cv2.merge([np.full_like(mask, level) for level in RED])
    colours = np.asarray(cv2.blendLinear(red, cv2.applyColorMap(mask, PALETTE), warning, 1 - warning), np.uint8)
    colours[diagonals & (warning == 1)] //= 2
    picture = paint(image, colours, TINT + (FULL_WARNING - TINT) * warning)

    strange = cv2.resize(unfamiliar, image.shape[1::-1]) > UNFAMILIAR
    found = cv2.findContours(strange.astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]
    outlines = [outline for outline in found if cv2.contourArea(outline) > STRAY_CELLS * strange.size / unfamiliar.size]
    line = max(1, min(image.shape[:2]) // LINES_A_SIDE)
    for colour, thickness in (BLACK, 2 * line + 2), (YELLOW, line + 1):
        cv2.drawContours(picture, outlines, -1, colour, thickness, cv2.LINE_AA)
    return picture
