"""The classification task: from a graph's outputs to predictions and the probability that each is right."""

import numpy as np

from sightcheck.kernels.compiler import bind
from sightcheck.kernels.context import ClassTables, empty_context
from sightcheck.kernels.judge import Judge, judge_frames
from sightcheck.kernels.signals import SIGNALS, Readings, read_frames
from sightcheck.kernels.window import Parts
from sightcheck.runtime.batch import Batch
from sightcheck.runtime.task import Sheet, Steps


class Classifier:
    KEPT = ("_context",)
    entries = 1

    def __init__(self, tables: ClassTables, judge: Judge) -> None:
        self._tables, self._judge = tables, judge
        self._context = empty_context(tables)

    def prepare(self, sheet: Sheet) -> Steps:
        logits = np.zeros(sheet.allowed.shape, np.float32)
        signals = np.zeros((len(logits), SIGNALS), np.float32)
        readings = Readings(sheet.prediction, sheet.confidence, signals, sheet.residual)
        read_signals = bind(read_frames, logits, sheet.features, sheet.places, self._tables, self._context, readings)
        judge = bind(judge_frames, signals, self._judge, sheet.probability, sheet.outside)

        def read(batch: Batch) -> None:
            logits[:] = batch.outputs.logits
            read_signals()
            judge()

        def finish(batch: Batch) -> list[None]:
            np.subtract(sheet.probability, sheet.confidence, sheet.unease)
            return [None] * len(logits)

        # The prediction is all that the frame can get right. Which class it misses is not estimated.
        parts = Parts(sheet.prediction.reshape(-1, 1), np.tile([1.0, 1.0, 0.0], (len(logits), 1, 1)))
        return Steps(read, parts, finish)
