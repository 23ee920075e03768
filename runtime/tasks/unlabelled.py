"""What all tasks share in a bundle made without labels: it has no judge, and so no estimate."""

from abc import abstractmethod
from collections.abc import Mapping
from functools import partial
from typing import Any, ClassVar

import numpy as np

from sightcheck.kernels.window import Amounts
from sightcheck.runtime.backends.batch import Batch
from sightcheck.runtime.messages.figures import ACCURACY
from sightcheck.runtime.messages.report import Cause
from sightcheck.runtime.stats.interval import ErrorModel, Estimate
from sightcheck.runtime.stats.shift import Reference
from sightcheck.runtime.stats.window import WindowSums
from sightcheck.runtime.tasks.base import Ratio, Scoring, ScoringSteps, Task


class UnlabelledTask(Task):
    """It comes before a task among a class's bases. A probability is then only the model's own confidence."""

    ratios = {ACCURACY: Ratio((0, 0, 0), (0, 0, 0))}
    has_estimate, has_class_mix, further_amounts = False, False, 0

    @abstractmethod
    def answer(self, batch: Batch, row: int, scoring: Scoring) -> None:
        """Fills in a frame's prediction, confidence and probability."""

    def own_fields(self, batch: Batch, row: int, scoring: Scoring) -> Mapping[str, Any]:
        """The task's fields of a frame's result."""
        return {}

    def new_scorer(self) -> Any:
        return _AnswerReader(self)

    def estimate(
        self, sums: WindowSums, model: ErrorModel, reference: Reference, cause: Cause | None
    ) -> Estimate | None:
        return None

    def cause_found_by(self, scorer: Any) -> Cause | None:
        return None

    def is_found_blind(self, scorer: Any) -> bool:
        return False


class _AnswerReader:
    STORED: ClassVar[dict[str, str]] = {}
    entries = 1

    def __init__(self, task: UnlabelledTask) -> None:
        self._task = task

    def prepare(self, scoring: Scoring) -> ScoringSteps:
        frames, task = len(scoring.prediction), self._task

        def read(batch: Batch) -> None:
            for row in range(frames):
                task.answer(batch, row, scoring)
            scoring.residual[:] = scoring.features

        nothing = Amounts(np.zeros((frames, 1), np.int64), np.zeros((frames, 1, 3)), np.zeros(3))
        return ScoringSteps(read, lambda: None, partial(task.own_fields, scoring=scoring), nothing)
