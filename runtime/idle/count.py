"""A stream's idle frames: how many, and whether they still come from a live camera."""

import math
import zlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sightcheck.kernels.compiler import Array
from sightcheck.runtime.images import Image
from sightcheck.runtime.span import Span

STRETCHES = 60
"""The window's maximum age is cut into this many, each with one count."""
TOTAL, FINGERPRINT, IDENTICAL_RUN = range(3)


class Idle(NamedTuple):
    """What is kept of a frame that is not scored."""

    time: float
    fingerprint: int | None
    """None where exact repeats are no sign of a frozen camera."""


def some_rows(image: Image) -> Image:
    """At full size, since shrinking averages away the noise that shows a still camera to be alive."""
    return image[:: max(1, len(image) // 64)]


def fingerprint(image: Image) -> int:
    return zlib.crc32(some_rows(image).tobytes())


class State(NamedTuple):
    times: Array
    """Of each stretch's newest frame."""
    counts: Array
    numbers: Array


class IdleCount:
    KEPT = ("state",)

    def __init__(self, span: Span | None, frozen_frames: int) -> None:
        self._seconds = span.seconds if span else math.inf
        self.frozen_frames: float = frozen_frames
        self.state = State(np.full(STRETCHES + 1, -math.inf), np.zeros(STRETCHES + 1, np.int64), np.zeros(3, np.int64))

    @property
    def total(self) -> int:
        return int(self.state.numbers[TOTAL])

    @property
    def last_time(self) -> float:
        return float(self.state.times.max())

    @property
    def frozen(self) -> bool:
        return bool(self.state.numbers[IDENTICAL_RUN] >= self.frozen_frames)

    def add(self, frames: Sequence[Idle], among_scored: bool) -> None:
        times, counts, numbers = self.state
        for time, fingerprint in frames:
            slot = math.floor(time / self._seconds * STRETCHES) % len(times)
            counts[slot] = 1 + counts[slot] * (times[slot] >= time - self._seconds / 2)
            times[slot] = time
            repeats = fingerprint == numbers[FINGERPRINT]
            numbers[:] = numbers[TOTAL] + 1, fingerprint or 0, 1 + numbers[IDENTICAL_RUN] * repeats
        if among_scored:
            numbers[IDENTICAL_RUN] = 0

    def empty(self) -> None:
        self.state.counts[:] = 0

    def recent(self, now: float) -> int:
        """Those within the window's maximum age."""
        times, counts, _ = self.state
        return int(counts[times >= max(now, self.last_time) - self._seconds].sum())
