"""The classification task: from a graph's outputs to predictions and the probability that each is right."""

from typing import Any, ClassVar

import numpy as np

from sightcheck.kernels.arrays import Array
from sightcheck.kernels.compiler import bind
from sightcheck.kernels.context import ClassTables, empty_context
from sightcheck.kernels.judge import Judge, judge_frames
from sightcheck.kernels.signals import SIGNALS, Readings, read_frames, settle_frames
from sightcheck.kernels.window import RIGHT, Amounts
from sightcheck.runtime.backends.batch import Batch
from sightcheck.runtime.messages.figures import ACCURACY
from sightcheck.runtime.messages.report import Cause
from sightcheck.runtime.tasks.base import Ratio, Scoring, ScoringSteps, Task
from sightcheck.runtime.tasks.reversals import ReversalWatch

TOP_SCORES = 5


class ClassificationTask(Task):
    name, noun = "classification", "classifier"
    tables_type: ClassVar[type] = ClassTables
    ratios = {ACCURACY: Ratio((0, 1, 0), (1, 0, 0))}
    picture_may_change = True

    def new_scorer(self) -> "ClassScorer":
        return ClassScorer(self.tables, self.judge)

    def cause_found_by(self, scorer: "ClassScorer") -> Cause | None:
        return scorer.reversals.cause

    def published_fields(self, logits: Array, confidence: float) -> dict[str, Any]:
        """The other classes share what the prediction's confidence leaves, whichever calibrator gave that."""
        if not np.isfinite(logits).all():
            return {"scores": []}
        order = np.argsort(-logits, kind="stable")
        others = logits[order[1:]].astype(float) / self.tables.temperature
        weights = np.exp(others - others[:1])
        shares = [confidence, *(weights[: TOP_SCORES - 1] * (1 - confidence) / weights.sum()).tolist()]
        best = zip(order[:TOP_SCORES].tolist(), shares, strict=True)
        return {"scores": [{"label": self.classes[index], "confidence": round(share, 6)} for index, share in best]}


class ClassScorer:
    STORED = {"context": "_context", "reversals": "reversals"}
    entries = 1

    def __init__(self, tables: ClassTables, judge: Judge) -> None:
        self._tables, self._judge = tables, judge
        self._context, self.reversals = empty_context(tables), ReversalWatch(tables)

    def prepare(self, scoring: Scoring) -> ScoringSteps:
        logits = np.zeros(scoring.allowed.shape, np.float32)
        signals = np.zeros((len(logits), SIGNALS), np.float32)
        readings = Readings(scoring.prediction, scoring.confidence, signals, scoring.residual)
        read_signals = bind(
            read_frames, logits, scoring.features, scoring.positions, self._tables, self._context, readings
        )
        judge = bind(judge_frames, signals, self._judge, scoring.probability, scoring.out_of_range)
        amend = self.reversals.prepare(scoring)

        def read(batch: Batch) -> None:
            logits[:] = batch.outputs.logits
            read_signals()
            judge()
            amend(batch)

        # A frame has one answer. Which class a wrong one misses is not estimated.
        amounts = np.tile([1.0, 0.0, 0.0], (len(logits), 1, 1))
        right, classes = amounts[:, 0, RIGHT], scoring.prediction.reshape(-1, 1)
        settle = bind(settle_frames, scoring.probability, scoring.confidence, scoring.confidence_gap, right)
        return ScoringSteps(read, settle, lambda *_: {}, Amounts(classes, amounts, np.zeros(3)))
