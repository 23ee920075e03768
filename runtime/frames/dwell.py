"""Evidence over time: a fault is trouble once it has lasted, and stays so until it has been gone a while."""

LOOK_SECONDS, LOOK_FRAMES, SLOWEST_LOOK_SECONDS = 2.0, 30, 6.0
"""A frame is looked at once the first two have passed since the last look, or else the third."""
SECONDS = 70.0
"""Longer than most things stand in front of a camera."""
MOST_PER_LOOK = 10.0
"""One look counts for no more seconds, so that it takes several photos however far apart they are."""
RECOVERY, CLEARING_SECONDS = 2, 35.0
"""A sound second makes up for so many faulty ones. Every fault that has lasted clears in the same time."""


class Dwell:
    STORED = {name: name for name in ("seconds", "onset", "cause")} | {"rival_seconds": "_rival_seconds"}

    def __init__(self, needed: float = SECONDS) -> None:
        self._needed = needed
        self.seconds = self._rival_seconds = 0.0
        self.onset = 0.0
        """When the fault began, on the frames' clock."""
        self.cause = ""
        """Empty until the fault has lasted."""

    def add(self, cause: str | None, time: float, seconds: float) -> None:
        """`cause` is what one look found, and `seconds` what it counts for."""
        if cause and not self.seconds:
            self.onset = time
        rate = 1 if cause else -self._needed / CLEARING_SECONDS if self.cause else -RECOVERY
        self.seconds = min(max(self.seconds + rate * seconds, 0.0), self._needed)
        if cause:
            self._rival_seconds = 0.0 if cause == self.cause else self._rival_seconds + seconds
            if self.seconds == self._needed and (not self.cause or self._rival_seconds >= self._needed):
                self.cause, self._rival_seconds = cause, 0.0
        elif not self.seconds:
            self.cause = ""

    def clear(self) -> None:
        self.seconds, self.cause = 0.0, ""
