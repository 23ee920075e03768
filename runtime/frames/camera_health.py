"""How a live camera is doing, from the frames that arrive, however few of them the model has time for."""

import math
import threading
from collections import deque

from sightcheck.runtime.frames.freeze_watch import FreezeWatch
from sightcheck.runtime.frames.video_picture import Pixels
from sightcheck.runtime.messages.report import Camera, CameraStatus

ABSENT_SECONDS, STALLED_SECONDS, RESIZED_SECONDS = 7.0, 5.0, 10.0
RATE_SECONDS, BURST_SECONDS = 5.0, 1.0


class CameraWatch:
    """The source's thread adds, and any other reads. A replay gives its `pace`: the seconds between its frames."""

    def __init__(self, freeze: FreezeWatch, now: float, pace: float | None = None) -> None:
        self._freeze, self._began, self._lock = freeze, now, threading.Lock()
        self._stalled_seconds, self._is_replay = max(STALLED_SECONDS, 2 * (pace or 0)), pace is not None
        self._arrivals: deque[float] = deque()
        self._size: tuple[int, int] | None = None
        self._resized = self._flowing_since = -math.inf

    def add(self, image: Pixels, now: float, predicted: bool = False) -> None:
        self._freeze.add(image, now, predicted)
        size = image.shape[1], image.shape[0]
        with self._lock:
            if not self._is_replay:  # a folder's images may each have their own size
                if self._size not in (None, size):
                    self._resized = self._flowing_since = now
                self._size = size
            if not self._arrivals or now - self._arrivals[-1] > self._stalled_seconds:
                self._flowing_since = now
            if now - self._flowing_since < BURST_SECONDS:  # a stream's buffered frames come at once
                self._arrivals.clear()
            self._arrivals.append(now)
            while len(self._arrivals) > 2 and self._arrivals[0] < now - RATE_SECONDS:
                self._arrivals.popleft()

    def read(self, now: float) -> Camera:
        with self._lock:
            status = self._status(now)
            rate = 0.0 if status in ("absent", "stalled") else self._rate()
            return Camera(status=status, size=self._size, frame_rate=rate)

    def _status(self, now: float) -> CameraStatus:
        if not self._arrivals:
            return "absent" if now - self._began > ABSENT_SECONDS else "starting"
        if now - self._arrivals[-1] > self._stalled_seconds:
            return "stalled"
        if self._freeze.frozen:
            return "frozen"
        return "resized" if now - self._resized < RESIZED_SECONDS else "live"

    def _rate(self) -> float | None:
        if len(self._arrivals) < 2 or (seconds := self._arrivals[-1] - self._arrivals[0]) < RATE_SECONDS / 2:
            return None
        return round((len(self._arrivals) - 1) / seconds, 1)
