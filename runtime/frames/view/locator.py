"""Finds the usual view in a look. The costly search for its pose is made seldom."""

import math

from sightcheck.runtime.frames.view.match import ViewMatch
from sightcheck.runtime.frames.view.pattern import SAME, Pattern
from sightcheck.runtime.frames.view.pose import Pose, search
from sightcheck.runtime.frames.view.sight import Sight

SETTLED_SECONDS = 20.0
"""A picture must stand this long before it is searched, and before it may take the usual view's place."""
LONGEST_WAIT = 600.0
AS_EVER = 0.75
"""A look is as like the usual view as can be hoped once it has this share of its likeness to the look before."""


class Locator:
    STORED = {"pose": "_pose_fields"}

    def __init__(self) -> None:
        self._pose_fields = [0.0, 0.0, 1.0, 0.0]
        self._searched, self._wait = -math.inf, 0.0

    def compare(self, sight: Sight, usual: Pattern, least: float, strictness: float) -> ViewMatch:
        """Another pose than the plain one must reach the `least` likeness."""
        found = ViewMatch(sight.thumbnail, sight.pattern, usual, Pose(), strictness)
        if not sight.steady:
            self._wait = 0.0
        if found.likeness >= AS_EVER * max(sight.repeat, SAME):
            self._wait = 0.0
            return found
        if sight.steady >= SETTLED_SECONDS and not 0 <= sight.time - self._searched < self._wait:
            self._pose_fields = list(map(float, search(sight.pattern.edges, usual.edges, sight.thumbnail.aspect)[:4]))
            self._searched, self._wait = sight.time, min(2 * self._wait + SETTLED_SECONDS, LONGEST_WAIT)
        degrees, mirrored, zoom, stretched = self._pose_fields
        if (pose := Pose(degrees, bool(mirrored), zoom, bool(stretched))) == Pose():
            return found
        posed = ViewMatch(sight.thumbnail, sight.pattern, usual, pose, strictness)
        return posed if posed.likeness > max(found.likeness, least) else found
