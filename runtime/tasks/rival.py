"""A candidate's answer to a frame, beside the running model's."""

import math
from collections.abc import Hashable
from typing import Any, NamedTuple

from sightcheck.kernels.arrays import Array
from sightcheck.runtime.messages.contrast import Contrast
from sightcheck.runtime.tasks.detail import Detail, Guess
from sightcheck.runtime.tasks.frame_result import FrameResult


class Rival(NamedTuple):
    model: str
    result: FrameResult
    """Its classes are numbered as the running model's."""
    sums: Contrast
    """What the two oracles expect."""
    luck: dict[Hashable, float]
    """The standard deviation of the true difference, in parts. Parts with one key move as one, in any frame."""

    @classmethod
    def of(cls, model: str, old: FrameResult, new: FrameResult, numbers: Array, scene: int) -> "Rival":
        """`numbers` has the running model's number for each of the candidate's classes, or -1."""
        index = None if new.class_index is None or numbers[new.class_index] < 0 else int(numbers[new.class_index])
        own = {name: field for name, field in new._asdict().items() if isinstance(field, Detail)}
        details: dict[str, Any] = {name: field.renumbered(numbers, old.detail) for name, field in own.items()}
        new = new._replace(class_index=index, **details)
        guesses = Guess(old.class_index, old.probability), Guess(index, new.probability)
        return cls(model, new, *old.detail.contrast(new.detail, *guesses, scene))

    @property
    def spread(self) -> float:
        """How much an audit of the frame can tell of the difference."""
        return math.hypot(*self.luck.values())

    def audit_answer(self, points: list[tuple[float, float]]) -> dict[str, Any]:
        """To the question that the running model's result asks."""
        answer = self.result.detail.audit_question(self.result.class_index, points)
        return {"sums": self.sums, "predictions": answer["predictions"], "boxes": answer.get("boxes", [])}
