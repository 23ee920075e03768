"""How many of a stream's recent frames were idle."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

BINS = 60
"""The window's maximum age is cut into this many stretches of time, each with one count."""


class Idle(NamedTuple):
    """What is kept of a frame that is not scored."""

    time: float
    fingerprint: int | None
    """None where exact repeats are no sign of a frozen camera."""


class IdleCount:
    STORED = {"times": "_times", "counts": "_counts"}

    def __init__(self, max_age: float) -> None:
        self._max_age = max_age
        self._times = np.full(BINS + 1, -math.inf)
        """The time of each bin's newest frame."""
        self._counts = np.zeros(BINS + 1, np.int64)

    @property
    def last_time(self) -> float:
        return float(self._times.max())

    def add(self, frames: Sequence[Idle]) -> None:
        for time, _ in frames:
            slot = math.floor(time / self._max_age * BINS) % len(self._times)
            self._counts[slot] = 1 + self._counts[slot] * (self._times[slot] >= time - self._max_age / 2)
            self._times[slot] = time

    def empty(self) -> None:
        self._counts[:] = 0

    def recent(self, now: float) -> int:
        """The idle frames within the maximum age."""
        return int(self._counts[self._times >= max(now, self.last_time) - self._max_age].sum())
