"""Tells a camera that moves from one that was moved. Only the second had a view to lose."""

from sightcheck.runtime.common.clock import DAY
from sightcheck.runtime.frames.dwell import SLOWEST_LOOK_SECONDS
from sightcheck.runtime.frames.view.sight import Sight

JOURNEY_SECONDS, JOURNEY_FROM_VIEW = 15.0, 60.0
"""A camera moves once it has shown new pictures for so long. The second outlasts the hands that turn it away."""
STOP_RATE = 0.25
"""A second's stop takes away so many seconds of a journey."""
PARKED_SECONDS, FIXED_SECONDS = DAY, 7 * DAY
"""A view of the first age is no mere stop of a vehicle. After the second, no journey excuses its loss."""
MOUNTED_SECONDS, STILL = 3600.0, 0.75
"""Nor does any once a camera that never travelled has stood so long, since one that spins seems to travel too.

It stands while each look has that likeness to the last. A motorway keeps one view for hours, but with less."""
LONGEST_PAUSE = DAY / 4
"""A longer gap between two looks adds no more to a view's age, as the device may have been switched off."""


class Travel:
    STORED = {name: f"_{name}" for name in ("journey", "age", "stood", "came_by_journey")} | {"has_left": "has_left"}

    def __init__(self, came_by_journey: bool = False) -> None:
        """It concerns one view."""
        self._journey = self._age = self._stood = 0.0
        self._came_by_journey, self.has_left = came_by_journey, False

    @property
    def is_moving(self) -> bool:
        return self.has_left or (self._came_by_journey and self._age < PARKED_SECONDS)

    def may_be_leaving(self, sight: Sight) -> bool:
        is_mounted = self._stood >= MOUNTED_SECONDS and not self._came_by_journey
        return not (is_mounted or self.has_left) and self._age < FIXED_SECONDS and sight.is_new

    def stay(self, sight: Sight) -> None:
        """Takes a look that clearly shows the view."""
        self._journey, self.has_left = 0.0, False
        self._age += min(sight.pause, LONGEST_PAUSE)
        self._stood += sight.seconds if sight.repeat >= STILL else 0

    def stray(self, sight: Sight, has_view_to_lose: bool) -> None:
        """Takes any other."""
        if self.may_be_leaving(sight):
            self._journey += min(sight.pause, SLOWEST_LOOK_SECONDS)
        else:
            self._journey = max(0.0, self._journey - STOP_RATE * sight.seconds)
        self.has_left |= self._journey >= (JOURNEY_FROM_VIEW if has_view_to_lose else JOURNEY_SECONDS)
