"""A signal from outside, such as a light barrier's, that says which frames count."""

import threading

MAX_FRAMES = 10_000


class Trigger:
    def __init__(self) -> None:
        self._left = 0
        self._lock = threading.Lock()

    def fire(self, frames: int) -> None:
        """The next frames count, in place of any that an earlier signal has left."""
        with self._lock:
            self._left = frames

    def take(self) -> bool:
        with self._lock:
            counts, self._left = self._left > 0, max(self._left - 1, 0)
        return counts
