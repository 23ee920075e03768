"""The seam between the oracle and the kind of model that it watches."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

from sightcheck.kernels.compiler import Array
from sightcheck.kernels.window import Parts
from sightcheck.runtime.batch import Batch
from sightcheck.runtime.pixel_maps import PixelMaps


class Sheet(NamedTuple):
    """What the oracle and its task share about one batch, one row a frame."""

    features: Array
    places: Array
    allowed: Array
    """The oracle fills these three before the task reads. For each class, `allowed` says if the frame's tags do."""
    prediction: Array
    confidence: Array
    probability: Array
    """The share of the frame's answer that is expected to be right."""
    unease: Array
    """The task's own sign that this may be off. A window's interval widens as its mean moves from zero."""
    outside: Array
    residual: Array
    """The task fills these six."""
    broken: Array


class Steps(NamedTuple):
    read: Callable[[Batch], None]
    parts: Parts
    finish: Callable[[Batch], Sequence[PixelMaps | None]]
    """Called once the invariants have been checked. Gives each frame's maps, if the task has any."""


class Task(Protocol):
    """Reads one stream."""

    entries: int
    """How many classes one frame can add to."""

    def prepare(self, sheet: Sheet) -> Steps: ...
