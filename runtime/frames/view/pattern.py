"""What is measured of a whole frame to compare it with others. Little of it depends on the light."""

import math
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np

from sightcheck.kernels.arrays import Array
from sightcheck.runtime.frames.images import Image
from sightcheck.runtime.frames.video_picture import Pixels, resize_picture, whole

SIDE, EDGE_SIDE, GRID = 128, 64, 16
"""Of the thumbnail in pixels, of its map of edges, and in cells. All three are stretched to a square."""
BLACK = 4.0
"""Added to a level before it divides, since near black there is only noise."""
MOST_NOISE = 2.0
"""In levels. A picture whose plainest cells vary by more is taken to have texture everywhere."""
RECOGNISED, DISPLACED, SAME = 0.22, 0.28, 0.45
"""Likenesses: well above chance in one place, and in the best of all places. Two round signs stay under the last."""
PART_GONE, PART_KEPT = 0.3, 0.8
"""Likenesses of one part of two pictures."""
CLEAR_DETAIL = 4.0
"""In levels. Noise has less."""
SHAKE = 3
"""How many pixels of the map of edges wind may move a picture."""
GREY = 1.5
"""Colours differ by fewer levels in a picture that has none, such as one in infrared."""
_FINE_FILTERS = [np.array([-1, 2, -1], np.float32).reshape(shape) / 3 for shape in ((1, 3), (3, 1))]
"""Each pixel less the mean of three, across and down."""


class Thumbnail(NamedTuple):
    pixels: Image
    """[SIDE, SIDE, 3]."""
    aspect: float
    """The frame's width divided by its height."""

    @classmethod
    def of(cls, image: Pixels) -> "Thumbnail":
        """Each pixel is the mean of four samples, so the cost hardly depends on the frame's size."""
        aspect = image.shape[1] / image.shape[0]
        if max(image.shape[:2]) > 2 * SIDE:
            resize_picture(samples := np.empty((2 * SIDE, 2 * SIDE, 3), np.uint8), image, _sample_into)
            image = samples
        return cls(np.asarray(cv2.resize(whole(image), (SIDE, SIDE), interpolation=cv2.INTER_LINEAR)), aspect)


def _sample_into(target: Image, image: Image) -> None:
    cv2.resize(image, target.shape[1::-1], dst=target, interpolation=cv2.INTER_NEAREST)


class Edges:
    """A picture's edges, the faint as much as the strong, so that light and shadow change them little."""

    def __init__(self, pixels: Array) -> None:
        self.pixels = pixels
        """float32 [EDGE_SIDE, EDGE_SIDE]."""
        self._spectrum, self._norm = cv2.dft(pixels), cv2.norm(pixels) + 1e-6

    def likeness(self, other: "Edges") -> "Likeness":
        product = cv2.mulSpectrums(self._spectrum, other._spectrum, 0, conjB=True)
        by_shift = cv2.idft(product, flags=cv2.DFT_REAL_OUTPUT | cv2.DFT_SCALE)
        _, best, _, place = cv2.minMaxLoc(by_shift)
        across, down = ((each + EDGE_SIDE // 2) % EDGE_SIDE - EDGE_SIDE // 2 for each in place)
        near = best if max(abs(across), abs(down)) <= SHAKE else float(by_shift[_NEAR].max())
        scale = self._norm * other._norm
        return Likeness(near / scale, best / scale, across / EDGE_SIDE, down / EDGE_SIDE)

    def likeness_by_part(self, other: "Edges") -> Array:
        """[GRID / 2, GRID / 2], once wind is allowed for."""
        shift = self.likeness(other)
        steps = round(shift.down * EDGE_SIDE), round(shift.across * EDGE_SIDE)
        ours, theirs = self.pixels, np.roll(other.pixels, steps if shift.best == shift.in_place else 0, (0, 1))
        both, own, others = (_halved(_cells(each)) for each in (ours * theirs, ours * ours, theirs * theirs))
        return np.asarray(both / (np.sqrt(own * others) + 1e-6))


_NEAR = np.ix_(*[range(-SHAKE, SHAKE + 1)] * 2)


class Likeness(NamedTuple):
    """The correlation of two maps of edges. Unrelated pictures reach about 0.1, and those of one view 0.5 to 1."""

    in_place: float
    best: float
    across: float
    down: float
    """The shift that gives the best, in shares of the picture."""


class Pattern:
    def __init__(self, pixels: Image) -> None:
        self._pixels = pixels
        grey = cv2.cvtColor(pixels, cv2.COLOR_BGR2GRAY).astype(np.float32)
        self._half = _halved(grey)
        band = _band(self._half)
        energy = band * band
        self.edges = Edges(band / cv2.sqrt(cv2.blur(energy, (7, 7)) + 1))
        self.levels = _cells(self._half)
        """[GRID, GRID], like `detail` and `contrast`."""
        self._fine = [_cells(np.square(cv2.filter2D(grey, -1, each))) for each in _FINE_FILTERS]
        noise = min(quantile(np.add(*self._fine), 0.1) / 4.5, MOST_NOISE**2)  # halving leaves about that much of it
        self.detail = np.sqrt(np.maximum(_cells(energy) - noise, 0))
        """How many levels each cell varies by."""
        self.contrast = self.detail / (self.levels + BLACK)

    @cached_property
    def sharpness(self) -> Array:
        """[2, GRID, GRID]: the finest detail across and down, as a share of what is four times as coarse."""
        # A sensor's noise stays sharp behind any lens.
        fine = np.array([each - min(quantile(each, 0.1), 2.25 * MOST_NOISE**2) for each in self._fine])
        return np.asarray(np.sqrt(np.maximum(fine, 0) / (_cells(np.square(_band(_halved(self._half)))) + 0.01)))

    @cached_property
    def level(self) -> float:
        return float(cv2.mean(self.levels)[0])

    @cached_property
    def _colours(self) -> Array:
        """[GRID, GRID, 2]: by how many levels blue and red exceed green."""
        cells = cv2.resize(self._pixels, (GRID, GRID)).astype(np.float32)
        return np.asarray(cells[..., ::2] - cells[..., 1:2])

    @cached_property
    def hues(self) -> Array:
        """[GRID, GRID, 2]: the same, as a share of each cell's level."""
        return np.asarray(self._colours / (self.levels[..., None] + 4 * BLACK))

    @cached_property
    def level_range(self) -> tuple[Array, Array]:
        """[GRID, GRID] twice: the darkest and the brightest level in each cell."""
        by_cell = self._half.reshape(GRID, EDGE_SIDE // GRID, GRID, -1)
        return by_cell.min((1, 3)), by_cell.max((1, 3))

    @property
    def is_grey(self) -> bool:
        return cv2.norm(self._colours, cv2.NORM_L1) < GREY * self._colours.size

    @cached_property
    def richness(self) -> float:
        """The contrast that the best sixth of the picture reaches. A clock or a caption covers less."""
        return quantile(self.contrast * (self.detail > 0.7), 5 / 6)

    def changes_from(self, other: "Pattern") -> Array:
        """[GRID, GRID]: the cells in which something else shows."""
        expected = other.levels * ((self.level + 1) / (other.level + 1))
        return np.asarray(abs(self.levels - expected) > 2 * BLACK + 0.15 * expected)

    @property
    def tone(self) -> Array:
        """[5]: the logarithms of its level, contrast and sharpness, and its shares of blue and of red."""
        sharpness = float(np.vdot(self.sharpness.sum(0), self.detail)) / (float(self.detail.sum()) + 1e-6)
        logarithms = map(math.log, (self.level + BLACK, self.richness + 0.01, sharpness + 0.01))
        return np.array([*logarithms, *(2 * np.array(cv2.mean(self._colours)[:2]) / (self.level + BLACK))])


def quantile(values: Array, share: float) -> float:
    """NumPy's own takes ten times as long on so few."""
    (ordered := values.flatten()).sort()
    return float(ordered[int(share * values.size)])


def _halved(picture: Array) -> Array:
    return cv2.resize(picture, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)


def _cells(picture: Array) -> Array:
    return picture if len(picture) == GRID else _cells(_halved(picture))


def _band(picture: Array) -> Array:
    return cv2.subtract(picture, cv2.blur(picture, (5, 5)))
