"""A monitor as its hub reports it. The hub's thread goes on when the user's loop has stopped, and must say so."""

import math
from time import monotonic
from typing import cast

from sightcheck.runtime.batch import Batch
from sightcheck.runtime.device import Device
from sightcheck.runtime.frame_log import WriteFrames
from sightcheck.runtime.loop.stream import LoopStream
from sightcheck.runtime.report import Camera, DeviceReport
from sightcheck.runtime.results import FrameResult

STALLED_SECONDS, USUAL_PAUSES = 30.0, 3
LEARNING_SECONDS = 60.0
"""Frames that have come for less may be one burst of a loop that waits for events."""
STALLED = Camera(status="stalled", size=None, frame_rate=0)


class Reporter(Device):
    _first_fed, _last_fed, _longest_pause = math.inf, math.inf, 0.0

    def observe(self, source: str, batch: Batch, write_frames: WriteFrames) -> list[FrameResult]:
        with self.lock:
            now = monotonic()
            self._longest_pause = max(self._longest_pause, now - self._last_fed)
            self._first_fed, self._last_fed = min(self._first_fed, now), now
            self._set_stalled(False)
        return super().observe(source, batch, write_frames)

    def due_report(self, now: float, dropped: int) -> DeviceReport | None:
        with self.lock:
            patience = max(STALLED_SECONDS, USUAL_PAUSES * self._longest_pause)
            if monotonic() - self._last_fed > patience and self._last_fed - self._first_fed >= LEARNING_SECONDS:
                self._set_stalled(True)
        return super().due_report(now, dropped)

    def _set_stalled(self, is_stalled: bool) -> None:
        self._has_news |= is_stalled != (self._camera is not None)
        self._camera = STALLED if is_stalled else None
        cast(LoopStream, self.stream).is_stalled = is_stalled
