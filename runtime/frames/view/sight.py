"""One look at a camera's picture, and how it differs from the look before."""

import math
from collections import deque
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sightcheck.kernels.arrays import Array
from sightcheck.runtime.frames.dwell import LOOK_SECONDS, MOST_PER_LOOK
from sightcheck.runtime.frames.view.pattern import CLEAR_DETAIL, SAME, SIDE, Edges, Pattern, Thumbnail, quantile

PLAIN = 0.015
"""A picture with less richness shows nothing."""
CHANCE = 0.15
"""Two pictures of noise have less likeness."""
ACTIVE_SHARE = 1 / 30
"""Of the cells. A clock changes fewer."""
EARLIER_SECONDS, RECENT_SECONDS = 12.0, 60.0
BACKDROP = 0.55
"""A likeness that a fixed camera keeps to an earlier look in heavy traffic, and a vehicle on a road does not."""
REVISITED = 0.65
"""One that two places on a motorway do not reach."""
PHOTO_SECONDS = 600.0
"""Between two looks so far apart, shadows may have moved and night may have fallen."""


@dataclass
class Sight:
    thumbnail: Thumbnail
    pattern: Pattern
    last: Pattern
    recent: list[Edges]
    earlier: Edges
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
        return self.pattern.edges.likeness_by_part(self.earlier)

    @cached_property
    def is_new(self) -> bool:
        """A vehicle keeps reaching new pictures. A camera that swings comes back to those it has shown."""
        if self.is_plain() or quantile(self.pattern.detail, 5 / 6) <= CLEAR_DETAIL or (self.is_photo and self.steady):
            return False
        likeness = self.pattern.edges.likeness
        bar = max(REVISITED, likeness(self.last.edges).best)  # in slow travel, the last look is the most alike
        return likeness(self.earlier).in_place < BACKDROP and all(likeness(each).best <= bar for each in self.recent)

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
        self._last: Pattern | None = None
        self._recent: deque[tuple[float, Edges]] = deque(maxlen=round(RECENT_SECONDS / LOOK_SECONDS))
        self.was_plain = False

    def next(self, thumbnail: Thumbnail, time: float) -> Sight:
        pattern, last = Pattern(thumbnail.pixels), self._last or Pattern(self._pixels)
        pause = 0.0 if self._time == -math.inf else max(time - self._time, 0.0)
        repeat = pattern.edges.likeness(last.edges).in_place
        self._steady = self._steady + min(pause, MOST_PER_LOOK) if repeat >= SAME else 0.0
        recent = [edges for seen, edges in self._recent if 0 < time - seen <= RECENT_SECONDS]
        stood = (edges for seen, edges in self._recent if 0 < time - seen <= min(self._steady, EARLIER_SECONDS))
        sight = Sight(thumbnail, pattern, last, recent, next(stood, last.edges), time, pause, repeat, self._steady)
        self._pixels[:], self._last, self._time, self.was_plain = thumbnail.pixels, pattern, time, sight.is_plain()
        self._recent.append((time, pattern.edges))
        return sight
