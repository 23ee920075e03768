"""What all tasks share in a bundle made without labels: it has no judge, and so no estimate."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from sightcheck.kernels.arrays import Array
from sightcheck.kernels.window import Amounts
from sightcheck.runtime.backends.batch import Batch
from sightcheck.runtime.messages.figures import ACCURACY
from sightcheck.runtime.messages.report import Cause
from sightcheck.runtime.stats.interval import ErrorModel, Estimate
from sightcheck.runtime.stats.shift import Reference
from sightcheck.runtime.stats.window import WindowSums
from sightcheck.runtime.tasks.base import Ratio, Scoring, ScoringSteps, Task

Answer = Callable[[Batch, int, Scoring], Mapping[str, Any]]


class UnlabelledTask(Task):
    """It comes before a task among a class's bases. A probability is then only the model's own confidence."""

    ratios = {ACCURACY: Ratio((0, 0, 0), (0, 0, 0))}
    has_estimate, has_class_mix, further_amounts = False, False, 0

    @abstractmethod
    def answer(self, batch: Batch, row: int, scoring: Scoring) -> Mapping[str, Any]:
        """Fills in a frame's prediction, confidence and probability. Gives the task's own fields of its result."""

    def new_scorer(self) -> Any:
        return _AnswerReader(self.answer)

    def estimate(
        self, sums: WindowSums, model: ErrorModel, reference: Reference, cause: Cause | None
    ) -> Estimate | None:
        return None

    def cause_found_by(self, scorer: Any) -> Cause | None:
        return None


class _AnswerReader:
    STORED: ClassVar[dict[str, str]] = {}
    entries = 1

    def __init__(self, answer: Answer) -> None:
        self._answer = answer

    def prepare(self, scoring: Scoring) -> ScoringSteps:
        frames, fields = len(scoring.prediction), list[Mapping[str, Any]]()

        def read(batch: Batch) -> None:
            fields[:] = (self._answer(batch, row, scoring) for row in range(frames))
            scoring.residual[:] = scoring.features

        def finish(batch: Batch) -> Sequence[Mapping[str, Any]]:
            return fields

        nothing: Array = np.zeros((frames, 1, 3))
        return ScoringSteps(read, finish, Amounts(np.zeros((frames, 1), np.int64), nothing, np.zeros(3)))
