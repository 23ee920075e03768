"""Notices that a user's loop has stopped. The hub's thread goes on meanwhile, and must say so."""

import math
from time import monotonic

from sightcheck.runtime.messages.report import Camera
from sightcheck.runtime.session.camera_session import CameraSession

STALLED_SECONDS, USUAL_PAUSES = 30.0, 3
LEARNING_SECONDS = 60.0
"""Frames that have come for less may be one burst of a loop that waits for events."""
STALLED = Camera(status="stalled", size=None, frame_rate=0)


class StallWatch:
    """The window is withheld, not emptied, since the loop may have paused on purpose."""

    def __init__(self, session: CameraSession) -> None:
        self._session, self._first_fed, self._last_fed, self._longest_pause = session, math.inf, math.inf, 0.0

    def feed(self) -> None:
        with self._session.lock:
            now = monotonic()
            self._longest_pause = max(self._longest_pause, now - self._last_fed)
            self._first_fed, self._last_fed = min(self._first_fed, now), now
            self._session.stream.input.camera = None

    def check(self) -> None:
        with self._session.lock:
            patience = max(STALLED_SECONDS, USUAL_PAUSES * self._longest_pause)
            if monotonic() - self._last_fed > patience and self._last_fed - self._first_fed >= LEARNING_SECONDS:
                self._session.stream.input.camera = STALLED
