"""What a frame's result holds beyond its one prediction, as the files and audits of a run use it."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from sightcheck.kernels.arrays import Array
from sightcheck.runtime.frames.images import Image
from sightcheck.runtime.messages.contrast import Contrast

LEAST_VARIANCE = 0.1
"""However sure the oracles are of a disputed answer, they may be wrong."""
Points = list[tuple[float, float]]
Contrasted = tuple[Contrast, dict[Hashable, float]]
"""A `Rival`'s sums and luck."""


class Guess(NamedTuple):
    class_index: int | None
    probability: float


def only_one_right(old: Any, new: Any) -> tuple[Any, Any, Any]:
    """The probabilities of two answers, given that they exclude each other, and the variance of their difference."""
    possible = 1 - old * new + 1e-9
    old, new = old * (1 - new) / possible, new * (1 - old) / possible
    return old, new, np.maximum(old + new - (new - old) ** 2, LEAST_VARIANCE)


class Detail:
    """A classifier's, which is nothing. Other tasks extend it."""

    @property
    def nbytes(self) -> int:
        return 0

    def line_fields(self) -> dict[str, Any]:
        """What it adds to the frame's line in `--frames`."""
        return {}

    def audit_question(self, class_index: int | None, points: Points | None = None) -> dict[str, Any]:
        """The fields of an audit sample that say what a labeller is asked, and what the model answered."""
        return {"points": [], "predictions": [class_index]}

    def error_variance(self, probability: float) -> float:
        """Of the number of the frame's errors. Audits draw a frame in proportion to its root."""
        return probability * (1 - probability)

    def audit_means(self) -> dict[str, float]:
        """The frame's part in those fields of an audit sample that are means over all the frames."""
        return {}

    def renumbered(self, numbers: Array, like: Any) -> "Detail":
        """In the classes of the model that gave `like`. `numbers` has its number for each of ours, or -1."""
        return self

    def contrast(self, detail: Any, old: Guess, new: Guess, scene: int) -> Contrasted:
        """What is expected of this answer and a candidate's to the same frame. `detail` is the candidate's."""
        if old.class_index is not None and old.class_index == new.class_index:
            right = (old.probability + new.probability) / 2
            return Contrast(right, 1, right, 1, 0), {}
        old_right, new_right, variance = only_one_right(old.probability, new.probability)
        return Contrast(old_right, 1, new_right, 1, 1), {scene: float(variance) ** 0.5}

    def overlay(self, image: Image) -> Image:
        """The frame with the result drawn on it."""
        return image
