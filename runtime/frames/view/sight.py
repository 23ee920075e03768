"""One look at a camera's picture, and how it differs from the look before."""

import math
from collections import deque
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sightcheck.kernels.arrays import Array
from sightcheck.runtime.frames.dwell import MOST_PER_LOOK
from sightcheck.runtime.frames.view.pattern import CLEAR_DETAIL, PART_GONE, SAME, SIDE, Pattern, Thumbnail, quantile

PLAIN = 0.015
"""A picture with less richness shows nothing."""
CHANCE = 0.15
"""Two pictures of noise have less likeness."""
ACTIVE_SHARE = 1 / 30
"""Of the cells. A clock changes fewer."""
RESTLESS_SHARE, RESTLESS_SECONDS = 0.25, 12.0
BACKDROP = 0.55
"""A likeness that a fixed camera keeps over those seconds in heavy traffic, and a vehicle on a road does not."""
PHOTO_SECONDS = 600.0
"""Between two looks so far apart, shadows may have moved and night may have fallen."""


@dataclass
class Sight:
    thumbnail: Thumbnail
    pattern: Pattern
    last: Pattern
    earlier: Pattern
    """From some seconds ago, if the picture has stood since. Slow travel shows only against it."""
    time: float
    pause: float
    """The seconds since the last look."""
    repeat: float
    """The likeness of the two."""
    steady: float
    """For how long the picture has stood, in seconds as evidence counts them."""

    @property
    def seconds(self) -> float:
        return min(self.pause, MOST_PER_LOOK)

    @property
    def is_photo(self) -> bool:
        return self.pause > PHOTO_SECONDS

    @cached_property
    def changes(self) -> Array:
        """[GRID, GRID]: the cells in which something else shows."""
        return self.pattern.changes_from(self.last)

    @cached_property
    def stillness(self) -> Array:
        """[GRID / 2, GRID / 2]: how like each part is to what it was some seconds ago."""
        return self.pattern.edges.likeness_by_part(self.earlier.edges)

    @cached_property
    def is_restless(self) -> bool:
        """It has changed as the view from a vehicle does, whose horizon and bonnet stay where they are."""
        if not self.steady:
            return quantile(self.pattern.detail, 5 / 6) > CLEAR_DETAIL and not self.is_plain()
        if self.is_photo or self.pattern.edges.likeness(self.earlier.edges).in_place >= BACKDROP:
            return False
        return self.pattern.share_of_detail(self.stillness < PART_GONE) > RESTLESS_SHARE

    @property
    def has_activity(self) -> bool:
        return self.pause > 0 and int(np.count_nonzero(self.changes)) > ACTIVE_SHARE * self.changes.size

    def is_plain(self, strictness: float = 1) -> bool:
        """It shows nothing, or nothing but noise."""
        is_noise = self.pause > 0 and self.repeat < CHANCE and not self.has_activity
        return is_noise or self.pattern.richness < PLAIN / strictness


class Sights:
    STORED = {"pixels": "_pixels", "time": "_time", "steady": "_steady", "was_plain": "was_plain"}

    def __init__(self) -> None:
        self._pixels, self._time, self._steady = np.zeros((SIDE, SIDE, 3), np.uint8), -math.inf, 0.0
        self._recent: deque[tuple[float, Pattern]] = deque()
        self.was_plain = False

    def next(self, thumbnail: Thumbnail, time: float) -> Sight:
        pattern, last = Pattern(thumbnail.pixels), self._recent[-1][1] if self._recent else Pattern(self._pixels)
        pause = 0.0 if self._time == -math.inf else max(time - self._time, 0.0)
        repeat = pattern.edges.likeness(last.edges).in_place
        self._steady = self._steady + min(pause, MOST_PER_LOOK) if repeat >= SAME else 0.0
        while self._recent and not (self._steady and 0 < time - self._recent[0][0] <= RESTLESS_SECONDS):
            self._recent.popleft()
        earlier = self._recent[0][1] if self._recent else last
        sight = Sight(thumbnail, pattern, last, earlier, time, pause, repeat, self._steady)
        self._pixels[:], self._time, self.was_plain = thumbnail.pixels, time, sight.is_plain()
        self._recent.append((time, pattern))
        return sight
