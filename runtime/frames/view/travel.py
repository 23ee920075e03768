"""Tells a camera that moves from one that was moved. Only the second had a view to lose."""

from sightcheck.runtime.common.clock import DAY
from sightcheck.runtime.frames.view.sight import Sight

JOURNEY_SECONDS, JOURNEY_IN_TROUBLE = 15.0, 60.0
"""A camera moves once its picture has kept changing for so long. A knock takes less."""
MOST_PER_LOOK, STOP_RATE = 4.0, 0.25
"""A look counts for no more seconds of a journey, and a second's stop takes away this many."""
PARKED_SECONDS, FIXED_SECONDS = DAY, 7 * DAY
"""A view of the first age is no mere stop of a vehicle. After the second, no journey excuses its loss."""
LONGEST_PAUSE = DAY / 4
"""A longer gap between two looks adds no more to a view's age, as the device may have been switched off."""


class Travel:
    STORED = {name: f"_{name}" for name in ("journey", "age", "came_by_journey")} | {"has_left": "has_left"}

    def __init__(self, came_by_journey: bool = False) -> None:
        """It concerns one view."""
        self._journey = self._age = 0.0
        self._came_by_journey, self.has_left = came_by_journey, False

    @property
    def is_moving(self) -> bool:
        return self.has_left or (self._came_by_journey and self._age < PARKED_SECONDS)

    def may_be_leaving(self, sight: Sight) -> bool:
        return self._age < FIXED_SECONDS and sight.is_restless

    def stay(self, sight: Sight) -> None:
        """Takes a look that clearly shows the view."""
        self._journey, self.has_left = 0.0, False
        self._age += min(sight.pause, LONGEST_PAUSE)

    def stray(self, sight: Sight, is_in_trouble: bool) -> None:
        """Takes any other."""
        if self.may_be_leaving(sight):
            self._journey += min(sight.pause, MOST_PER_LOOK)
        else:
            self._journey = max(0.0, self._journey - STOP_RATE * sight.seconds)
        self.has_left |= self._journey >= (JOURNEY_IN_TROUBLE if is_in_trouble else JOURNEY_SECONDS)
