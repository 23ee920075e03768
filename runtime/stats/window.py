"""A window of frames, kept as sums."""

import math
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np

from sightcheck.kernels.arrays import Array
from sightcheck.kernels.compiler import bind
from sightcheck.kernels.scenes import POSITION_COLUMNS
from sightcheck.kernels.window import EMBEDDING, ONE, PREDICTED, PROBABILITY, ROW_COLUMNS, Amounts, Counts, slide_window
from sightcheck.runtime.stats.window_limits import WindowLimits

Advance = Callable[[Sequence[float], float], None]


@dataclass(frozen=True)
class WindowSums:
    """A view of a window that holds frames. It is valid until the window next moves."""

    products: Array
    """[PROBABILITY, ROW_COLUMNS]: the summed products of pairs of columns."""
    by_class: Array
    """[classes, 3]: the sums of what was predicted, right and missed."""
    scene_pairs: int
    track_pairs: int = 0
    further: Array = field(default_factory=lambda: np.zeros(0), kw_only=True)
    """The sums of the task's further amounts."""
    has_class_mix: bool = field(default=True, kw_only=True)

    @property
    def frames(self) -> int:
        return int(self.products[ONE, ONE])

    @property
    def effective_frames(self) -> float:
        """The number of independent frames whose mean would be as steady."""
        return self.frames**2 / self.scene_pairs

    @property
    def effective_tracks(self) -> float:
        """Likewise for how frames look, which changes less within a track than whether the model is right."""
        return self.frames**2 / max(self.scene_pairs, self.track_pairs)

    @cached_property
    def means(self) -> Array:
        """[ROW_COLUMNS]."""
        return np.asarray(self.products[ONE] / self.frames)

    @cached_property
    def class_shares(self) -> Array:
        """Zeros for a task without a class mix."""
        return np.asarray(self.by_class[:, PREDICTED] * self.has_class_mix / self.frames)

    @property
    def embedding_moments(self) -> tuple[Array, Array]:
        mean = self.means[EMBEDDING:PROBABILITY]
        return mean, self.products[EMBEDDING:, EMBEDDING:PROBABILITY] / self.frames - np.outer(mean, mean)


class Window:
    """Without limits, it keeps every frame. Its memory is bounded either way."""

    STORED = {
        "times": "_times",
        "start": "_start",
        "stop": "_stop",
        "rows": "_ring",
        "products": "_products",
        "counts": "_counts",
    }

    def __init__(
        self, classes: int, entries: int, limits: WindowLimits | None, further: int = 0, has_class_mix: bool = True
    ) -> None:
        self.limits, self._has_class_mix = limits, has_class_mix
        length = limits.frames if limits else 1
        self._times: deque[float] = deque(maxlen=length)
        self._start = self._stop = 0
        self._ring = np.zeros((length, ROW_COLUMNS))
        self._products = np.zeros((PROBABILITY, ROW_COLUMNS))
        self._counts = Counts(
            scenes=np.zeros(length, np.int64),
            tracks=np.zeros(length, np.int64),
            classes=np.zeros((length, entries), np.int64),
            amounts=np.zeros((length, entries, 3)),
            further=np.zeros((length, further)),
            further_sums=np.zeros(further),
            by_class=np.zeros((classes + 1, 3)),
            scene_pairs=np.zeros(1, np.int64),
            track_pairs=np.zeros(1, np.int64),
        )

    @cached_property
    def _add_none(self) -> Callable[[int, int, int], None]:
        """Bound when first needed, so that a stream can report before any kernel is compiled."""
        nothing = Amounts(self._counts.classes[:0], self._counts.amounts[:0], np.zeros(3))
        return self._slider(self._ring[:0], nothing, np.zeros((0, POSITION_COLUMNS), np.int64))

    def bind(self, rows: Array, added: Amounts, positions: Array) -> Advance:
        """A function that adds the frames then in these buffers. It takes their times, and the time now."""
        return partial(self._advance, self._slider(rows, added, positions))

    def _slider(self, *frames: object) -> Callable[[int, int, int], None]:
        return bind(slide_window, *frames, self._ring, self._products, self._counts, later=(0, 0, 0))

    def _advance(self, slide: Callable[[int, int, int], None], times: Sequence[float], now: float) -> None:
        stop, start = self._stop + len(times), 0
        if self.limits:
            self._times.extend(times)
            while self._times and self._times[0] < now - self.limits.seconds:
                self._times.popleft()
            start = stop - len(self._times)
        slide(self._start, self._stop, start)
        self._start, self._stop = start, stop

    def empty(self) -> None:
        """Empties a rolling window. The frames leave its sums as any others do, when it next moves."""
        self._times.clear()

    def rows(self) -> Array:
        """A rolling window's frames, as [frames, ROW_COLUMNS]."""
        return self._ring[np.arange(self._start, self._stop) % len(self._ring)]

    def summary(self, now: float = -math.inf) -> WindowSums | None:
        """None if no frame is left once those too old for `now` are dropped."""
        self._advance(self._add_none, (), now)
        if self._start == self._stop:
            return None
        counts = self._counts
        own: dict[str, Any] = {"further": counts.further_sums, "has_class_mix": self._has_class_mix}
        pairs = int(counts.scene_pairs[0]), int(counts.track_pairs[0])
        return WindowSums(self._products, counts.by_class[:-1], *pairs, **own)
