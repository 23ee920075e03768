"""The way of a camera's results to their listeners. A slow listener loses results, and nothing waits for it."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from sightcheck.runtime.common.errors import WarnOnce

log = logging.getLogger(__name__)

MAX_WAITING, MAX_WAIT_SECONDS = 1000, 2.0
"""For each listener. An application would act on an older result as if it were news."""


class Listener:
    def __init__(self, wake: Callable[[], object], lose: Callable[[], None]) -> None:
        self._wake, self._lose, self._lock = wake, lose, threading.Lock()
        self._waiting: deque[tuple[float, bytes]] = deque()

    @property
    def is_behind(self) -> bool:
        return bool(self._waiting)

    def add(self, results: Sequence[bytes]) -> None:
        now = time.monotonic()
        with self._lock:
            self._waiting.extend((now, result) for result in results)
            self._shed(now)
        self._wake()

    def take(self) -> bytes | None:
        """The oldest result that is still fresh."""
        with self._lock:
            self._shed(time.monotonic())
            return self._waiting.popleft()[1] if self._waiting else None

    def _shed(self, now: float) -> None:
        while self._waiting and (len(self._waiting) > MAX_WAITING or now - self._waiting[0][0] > MAX_WAIT_SECONDS):
            self._waiting.popleft()
            self._lose()


class Broadcast:
    """The camera's thread sends, and each listener takes on a thread of its own."""

    def __init__(self, camera: str) -> None:
        self.latest: bytes | None = None
        self.lost = 0
        """A result counts once for each listener that lost it."""
        self.is_over = False
        self.listeners: list[Listener] = []
        self._camera, self._warn = camera, WarnOnce(log)
        self._lock = threading.Lock()
        """No listener is woken once it has left."""
        self._count_lock = threading.Lock()

    @contextmanager
    def listen(self, wake: Callable[[], object]) -> Iterator[Listener]:
        """The sender calls `wake`, which must not wait, when there are new results or there will be no more."""
        listener = Listener(wake, self._lose)
        with self._lock:
            self.listeners.append(listener)
        try:
            yield listener
        finally:
            with self._lock:
                self.listeners.remove(listener)

    def send(self, results: Sequence[bytes]) -> None:
        self.latest = results[-1] if results else self.latest
        with self._lock:
            for listener in self.listeners:
                listener.add(results)

    def close(self) -> None:
        self.is_over = True
        self.send([])

    def _lose(self) -> None:
        with self._count_lock:
            self.lost += 1
        self._warn("A listener is too slow for the results of %s, or the broker is away. Some are lost.", self._camera)
