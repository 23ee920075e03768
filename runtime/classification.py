"""The classification task: from a graph's outputs to predictions and signals."""

from collections.abc import Callable

from sightcheck.kernels.compiler import Array, bind
from sightcheck.kernels.context import ClassTables, empty_context
from sightcheck.kernels.signals import Readings, empty_readings, read_frames


class Classifier:
    """Reads one stream. Export changes `tables` from frame to frame, so that none scores its own images."""

    def __init__(self, tables: ClassTables) -> None:
        self.tables = tables
        self._context = empty_context(tables)

    def buffers(self, frames: int) -> Readings:
        return empty_readings(frames, self.tables.vote.shape[1] - 1)

    def bind(self, logits: Array, features: Array, places: Array, readings: Readings) -> Callable[[], None]:
        """Like `read`, for buffers that are refilled and tables that stay."""
        return bind(read_frames, logits, features, places, self.tables, self._context, readings)

    def read(self, logits: Array, features: Array, places: Array, readings: Readings) -> None:
        read_frames(logits, features, places, self.tables, self._context, readings)
