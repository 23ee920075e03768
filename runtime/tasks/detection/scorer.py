"""Scores a detector's frames: from its boxes to the probability that each is right, and the objects that it missed."""

from collections.abc import Callable, Sequence

import numpy as np

from sightcheck.kernels.arrays import Array
from sightcheck.kernels.box_counts import (
    FURTHER_AMOUNTS,
    BoxTables,
    JudgedBoxes,
    empty_memory,
    judge_boxes,
    settle_boxes,
)
from sightcheck.kernels.boxes import CLASS, MAX_BOXES, SCORE
from sightcheck.kernels.compiler import bind
from sightcheck.kernels.judge import Judge
from sightcheck.kernels.scenes import RANK
from sightcheck.kernels.window import MISSED, Amounts
from sightcheck.runtime.backends.batch import Batch
from sightcheck.runtime.tasks.base import Scoring, ScoringSteps
from sightcheck.runtime.tasks.detection.blindness import BlindnessWatch
from sightcheck.runtime.tasks.detection.box_finder import boxes_in_frame
from sightcheck.runtime.tasks.detection.frame_boxes import FrameBoxes


class BoxScorer:
    STORED = {"memory": "_memory", "blindness": "blindness"}

    def __init__(self, tables: BoxTables, judge: Judge, classes: Sequence[str]) -> None:
        self._tables, self._judge, self._classes, self._memory = tables, judge, classes, empty_memory(tables.usual)
        self._scored = np.flatnonzero(tables.suppression.is_scored)
        self._has_limits = bool((tables.limits != [[0], [1]]).any())
        self.entries, self.blindness = len(self._scored), BlindnessWatch(tables)

    def prepare(self, scoring: Scoring) -> ScoringSteps:
        frames, opinions = len(scoring.prediction), np.zeros_like(scoring.probability)
        judged, entries = self._buffers(scoring), np.cumsum(self._tables.suppression.is_scored) - 1
        fixed = self._tables, self._judge, entries, self._memory
        judge: Callable[..., None] | None = None

        def read(batch: Batch) -> None:
            nonlocal judge
            given = batch.processed.boxes, batch.processed.counts, batch.outputs.taps, batch.outputs.image_stats
            judge = judge or bind(judge_boxes, *fixed, judged, later=(*given, 0))
            for row in range(frames):
                if self._has_limits:
                    self._check_limits(batch, row, judged.within_limits[row])
                judge(*given, row)
                self.blindness.amend(batch, row, judged)
            scoring.residual[:] = scoring.features
            scoring.allowed.fill(True)  # the rules have had their say box by box

        def own_fields(batch: Batch, row: int) -> dict[str, FrameBoxes]:
            count, frame, shape = judged.reported.item(row), batch.frames[row], batch.shapes[row]
            boxes = boxes_in_frame(batch.processed, row, batch.framing, shape, batch.backend.image_shape)[:count]
            own = boxes[:, :4], boxes[:, CLASS].astype(np.intp), boxes[:, SCORE], judged.probability[row, :count].copy()
            missed, named = sum(judged.amounts[row, :, MISSED].tolist()), (self._classes, self._scored)
            return {"boxes": FrameBoxes(*own, missed, (shape[1], shape[0]), *named, frame.rgb, frame.origin)}

        settle = bind(settle_boxes, judged, self._tables.usual.objects[self._scored], opinions, scoring.broken)
        added = Amounts(np.tile(self._scored, (frames, 1)), judged.amounts, np.zeros(3), judged.further)
        return ScoringSteps(read, settle, own_fields, added, (judged.observed_f1, judged.positions), opinions)

    def _buffers(self, scoring: Scoring) -> JudgedBoxes:
        frames, positions = len(scoring.prediction), np.zeros_like(scoring.positions)
        positions[:, RANK] = 1  # each frame gives its observation's whole F1 so far
        return JudgedBoxes(
            allowed=scoring.allowed,
            within_limits=np.ones((frames, MAX_BOXES), bool),
            reported=np.zeros(frames, np.int64),
            breaks_rule=np.zeros(frames, bool),
            probability=np.zeros((frames, MAX_BOXES)),
            amounts=np.zeros((frames, self.entries, 3)),
            further=np.zeros((frames, FURTHER_AMOUNTS)),
            prediction=scoring.prediction,
            confidence=scoring.confidence,
            f1=scoring.probability,
            out_of_range=scoring.out_of_range,
            observed_f1=np.zeros(frames),
            positions=positions,
        )

    def _check_limits(self, batch: Batch, row: int, within_limits: Array) -> None:
        shape = batch.shapes[row]
        boxes = boxes_in_frame(batch.processed, row, batch.framing, shape, batch.backend.image_shape)
        first, last = boxes[:, :2] / shape[1::-1], boxes[:, 2:4] / shape[1::-1]
        measures = np.hstack([(first + last) / 2, last - first])
        limits = self._tables.limits[boxes[:, CLASS].astype(np.intp)]
        within_limits[: len(boxes)] = ((limits[:, 0] <= measures) & (measures <= limits[:, 1])).all(1)
