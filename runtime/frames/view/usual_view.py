"""What a camera usually shows. It follows light and furniture, and never what the lens or the mount has lost."""

import cv2
import numpy as np

from sightcheck.kernels.arrays import Array
from sightcheck.runtime.common.clock import DAY
from sightcheck.runtime.frames.images import Image
from sightcheck.runtime.frames.view.pattern import EDGE_SIDE, GRID, SIDE, Edges, Pattern, Thumbnail
from sightcheck.runtime.frames.view.sight import Sight

PICTURE_SIDE = 192
LEARNING_SECONDS, FOLLOW_SECONDS = 30.0, 300.0
LONGEST_NIGHT = 4 * DAY
"""A shop may stay dark over a long weekend."""
BUSY_LOOKS, BUSY_WEIGHT = 100_000, 3
"""Over how many looks the places where things pass are learnt, and how much more they count."""


class UsualView:
    STORED = {name: name for name in ("seconds", "daylit", "tone")} | {
        name: f"_{name}" for name in ("pixels", "aspect", "recent_edges", "levels", "busy", "looks")
    }

    def __init__(self) -> None:
        self._pixels = np.zeros((SIDE, SIDE, 3), np.uint8)
        """The mean of its first looks. Faults are measured from it, so that a slow one adds up."""
        self._aspect = 1.0
        self._looks = 0
        self.seconds = 0.0
        """For how long it has been seen, as evidence counts."""
        self.daylit = 0.0
        """When darkness last had nothing to excuse."""
        self._recent_edges = np.zeros((EDGE_SIDE, EDGE_SIDE), np.float32)
        self._busy = np.zeros((GRID, GRID), np.float32)
        """The share of looks in which each cell changed."""
        self._levels, self.tone = np.zeros((GRID, GRID), np.float32), np.zeros(5)
        """The levels of the last sound look, and the tone of the last few minutes."""
        self._pattern: Pattern | None = None

    def __bool__(self) -> bool:
        return self._looks > 0

    @property
    def pattern(self) -> Pattern:
        self._pattern = self._pattern or Pattern(self._pixels)
        return self._pattern

    @property
    def recent_edges(self) -> Edges:
        return Edges(self._recent_edges)

    @property
    def weights(self) -> Array:
        """[GRID, GRID]: how much each cell matters."""
        return np.asarray(1 + (BUSY_WEIGHT - 1) * np.minimum(self._busy / (cv2.mean(self._busy)[0] + 1e-6), 1))

    def may_be_unlit(self, time: float, has_dimmed: bool, dim_level: float) -> Array:
        """[GRID, GRID]: the cells in which darkness is night, since all has dimmed or they were dim already."""
        return np.asarray((has_dimmed | (self._levels < dim_level)) & (time - self.daylit < LONGEST_NIGHT))

    def picture(self) -> Image:
        size = [max(1, round(PICTURE_SIDE * min(share, 1))) for share in (self._aspect, 1 / self._aspect)]
        return np.asarray(cv2.resize(self._pixels, size))

    def begin(self, sight: Sight) -> None:
        self.renew(sight)
        pattern = sight.pattern
        self._recent_edges[:], self._busy[:], self._levels[:] = pattern.edges.pixels, 0, pattern.levels
        self._looks, self.seconds, self.daylit, self.tone[:] = 1, 0.0, sight.time, pattern.tone

    def renew(self, sight: Sight) -> None:
        """The same view, seen better."""
        (self._pixels[:], self._aspect), self._pattern = sight.thumbnail, sight.pattern

    def average(self, thumbnail: Thumbnail) -> None:
        """It takes out noise and passers-by."""
        share = 1 / (self._looks + 1)
        self._pixels[:], self._pattern = cv2.addWeighted(self._pixels, 1 - share, thumbnail.pixels, share, 0), None

    def follow(self, sight: Sight, with_tone: bool, with_edges: bool) -> None:
        """Takes a sound look."""
        self._looks += 1
        self.seconds += sight.seconds
        share = min(sight.pause / FOLLOW_SECONDS, 0.2)
        if with_edges:
            cv2.accumulateWeighted(sight.pattern.edges.pixels, self._recent_edges, share)
        self._busy += (sight.changes - self._busy) / min(self._looks, BUSY_LOOKS)
        self._levels[:] = sight.pattern.levels
        if with_tone:
            self.tone += share * (sight.pattern.tone - self.tone)
