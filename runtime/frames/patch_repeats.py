"""Finds a frozen picture that never repeats whole: one under a running clock, or at a bit rate that keeps changing it.

A sensor's noise changes nearly every patch of every key frame. Without it, most patches come again exactly whenever an
encoder happens on the same settings.
"""

import math
from collections import deque

import cv2
import numpy as np

from sightcheck.kernels.arrays import Array
from sightcheck.runtime.frames.images import Image

PATCH, PATCHES_ACROSS = 16, 14
MOVED_LEVELS, CLOCK_ROWS = 40, 5
"""A cell has moved if it has changed by more. A clock moves those in so few of the 32 rows."""
KEY_FRAMES, KEY_SHARE, KEY_SECONDS = 16, 0.5, 12.0
"""Two of the last key frames must share that much with an earlier one. Still scenes with faint noise reach a third."""
UNBROKEN_SHARE, UNBROKEN_SECONDS = 0.85, 30.0
"""Where no key frames are named, every picture must share that much with the last, for longer than lies between two."""
SAMPLE_SECONDS = 0.9
_WEIGHTS = np.random.default_rng(0).integers(1, 2**32, PATCH * PATCH, np.uint32)


class PatchRepeats:
    def __init__(self) -> None:
        self._anchor: Image | None = None
        self._sampled_cells, self._moved_rows = np.zeros(0, np.uint8), np.zeros(0, bool)
        self._earlier: deque[Array] = deque(maxlen=KEY_FRAMES)
        self._repeats: deque[bool] = deque(maxlen=KEY_FRAMES)
        self.still_since = self._sampled = self._broken = -math.inf
        self._keys_repeat = self._has_clock = False

    def stands(self, now: float, patience: float, is_frozen: bool) -> bool:
        """`is_frozen` says what was last decided."""
        if self._repeats:
            return self._keys_repeat and (is_frozen or now - self.still_since >= patience * KEY_SECONDS)
        return self._has_clock and self._sampled - self._broken >= patience * UNBROKEN_SECONDS

    def add(self, image: Image, cells: Image, now: float, is_key: bool | None) -> None:
        """`cells` is the picture at 32 by 32. `is_key` is None where the source names no key frames among others."""
        if self._anchor is not None:
            self._moved_rows |= cv2.absdiff(cells, self._anchor).reshape(len(cells), -1).max(1) > MOVED_LEVELS
        if self._anchor is None or np.count_nonzero(self._moved_rows) > CLOCK_ROWS:
            self._anchor, self._sampled_cells, self._moved_rows = cells, cells, np.zeros(len(cells), bool)
            self._keys_repeat = self._has_clock = False
            self.still_since = self._sampled = self._broken = now
            self._earlier.clear()
            self._repeats.clear()
        elif is_key is not False and now - self._sampled >= SAMPLE_SECONDS:
            self._has_clock |= self._sampled > self._broken and not np.array_equal(cells, self._sampled_cells)
            self._sampled_cells = cells
            self._sample(image, now, bool(is_key))

    def _sample(self, image: Image, now: float, is_key: bool) -> None:
        marks, self._sampled = _patch_marks(image), now
        telling = marks > 0
        earlier = [each for each in self._earlier if each.shape == marks.shape and np.count_nonzero(telling) >= 4]
        shares = [np.mean((marks == each)[telling]) for each in (earlier if is_key else earlier[-1:])]
        self._earlier.append(marks)
        if is_key:
            self._repeats.append(bool(max(shares, default=0) >= KEY_SHARE))
            self._keys_repeat = sum(self._repeats) >= (1 if self._keys_repeat else 2)
        elif not shares or shares[0] < UNBROKEN_SHARE:
            self._broken, self._has_clock = now, False


def _patch_marks(image: Image) -> Array:
    """A hash of each of some patches, or 0 for one so plain that a working camera may repeat it too."""
    rows, columns = (side // PATCH for side in image.shape[:2])
    levels = image if image.ndim == 2 else image[..., 1]
    grid = levels[: rows * PATCH, : columns * PATCH].reshape(rows, PATCH, columns, PATCH).swapaxes(1, 2)
    patches = grid[:: rows // PATCHES_ACROSS + 1, :: columns // PATCHES_ACROSS + 1].reshape(-1, PATCH * PATCH)
    return np.asarray(patches @ _WEIGHTS * (np.ptp(patches, 1) > 8))
