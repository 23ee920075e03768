"""Whether a camera's frames reach the model: they may be unreadable, never come, or never be triggered."""

import math

from sightcheck.runtime.backends.batch import Taken

LEAST_UNREADABLE, MOST_UNREADABLE = 3, 20
"""By how many the unreadable frames must come to outnumber the others: the first at the start, and then the second."""
FIRST_TRIGGER_SECONDS = 120.0
"""How long things may pass a trigger that has never fired. One that has gets the window's maximum age."""
STRETCHES, QUIET_STRETCHES = 10, 20
"""That time is cut into stretches, and something must pass in that many. So many quiet ones make up for a busy one."""

Finding = tuple[str, float]
"""A cause, and when it began on the frames' clock."""


class SupplyWatch:
    STORED = {
        name: f"_{name}"
        for name in (
            *("last_frame", "readable", "surplus", "is_unreadable", "unreadable_since"),
            *("has_triggered", "stretch", "is_busy", "busy_stretches", "busy_since"),
        )
    }

    def __init__(self, max_age: float) -> None:
        self._max_age = max_age
        self._last_frame = self._stretch = -math.inf
        self._readable = self._unreadable = self._surplus = 0
        self._unreadable_since = self._busy_since = self._busy_stretches = 0.0
        self._is_unreadable = self._has_triggered = self._is_busy = False

    def add(self, taken: Taken) -> None:
        frame, is_readable = taken[:2]
        if is_readable:
            self._last_frame, self._readable = frame.time, self._readable + 1
        else:
            self._unreadable += 1
        if frame.triggered:
            self._has_triggered, self._busy_stretches = True, 0.0
        if self._surplus or not is_readable:
            self._unreadable_since = self._unreadable_since if self._surplus else frame.time
            self._surplus = min(self._surplus + (-1 if is_readable else 1), MOST_UNREADABLE)
            needed = 1 if self._is_unreadable else min(LEAST_UNREADABLE + self._readable, MOST_UNREADABLE)
            self._is_unreadable = self._surplus >= needed

    def look_untriggered(self, time: float, has_activity: bool) -> None:
        """Takes a look at a frame that the trigger left out."""
        patience = min(self._max_age, math.inf if self._has_triggered else FIRST_TRIGGER_SECONDS)
        self._is_busy |= has_activity
        if (stretch := time * STRETCHES // patience) == self._stretch:
            return
        self._busy_since = self._busy_since if self._busy_stretches else time
        if self._busy_stretches < STRETCHES:  # a line that stops has not mended its trigger
            self._busy_stretches = max(0.0, self._busy_stretches + (1 if self._is_busy else -1 / QUIET_STRETCHES))
        self._stretch, self._is_busy = stretch, False

    def expect_frames(self, now: float) -> None:
        """The wait for a first frame begins."""
        if self._last_frame == -math.inf:
            self._last_frame = now

    def finding(self, now: float) -> Finding | None:
        """`now` is the time up to which every frame has been seen."""
        is_silent = self._max_age < now - self._last_frame < math.inf
        if self._is_unreadable or (is_silent and self._surplus):
            return "unreadable", self._unreadable_since
        if is_silent:
            return "stalled" if self._readable else "absent", self._last_frame
        return ("untriggered", self._busy_since) if self._busy_stretches >= STRETCHES else None

    def final_finding(self) -> Finding | None:
        """For a source that is judged as a whole."""
        if self._unreadable > self._readable:
            return "unreadable", self._unreadable_since
        return None if self._readable else ("absent", math.inf)
