"""Scores a detector's frames: from its boxes to the probability that each is right, and the objects that it missed."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from sightcheck.kernels import invariants
from sightcheck.kernels.arrays import Array
from sightcheck.kernels.box_counts import (
    BENEFIT,
    BLIND_FRAMES,
    DAMAGE,
    FURTHER_AMOUNTS,
    BoxFrame,
    BoxTables,
    empty_frame,
    empty_memory,
    judge_boxes,
)
from sightcheck.kernels.boxes import CLASS, NOT_FINITE, SCORE
from sightcheck.kernels.compiler import bind
from sightcheck.kernels.judge import Judge
from sightcheck.kernels.scenes import RANK, SCENE
from sightcheck.kernels.window import MISSED, RIGHT, Amounts
from sightcheck.runtime.backends.batch import Batch
from sightcheck.runtime.tasks.base import Scoring, ScoringSteps
from sightcheck.runtime.tasks.detection.box_finder import boxes_in_frame
from sightcheck.runtime.tasks.detection.frame_boxes import FrameBoxes


class _Reported(NamedTuple):
    boxes: Array
    """In the frame's own pixels."""
    probability: Array
    breaks_rule: bool
    verdict: list[float]


def _expected_f1(amounts: Array, damage: float) -> float:
    """A frame without boxes gets the benefit of the doubt only as far as its picture is sound."""
    predicted, right, missed = amounts.sum(0).tolist()
    if predicted:
        return float(2 * right / (predicted + right + missed))
    return float((1 - damage) * BENEFIT / (BENEFIT + missed))


class BoxScorer:
    STORED = {"memory": "_memory"}

    def __init__(self, tables: BoxTables, judge: Judge, classes: Sequence[str]) -> None:
        self._tables, self._judge, self._classes, self._memory = tables, judge, classes, empty_memory(tables.usual)
        self._scored = np.flatnonzero(tables.suppression.is_scored)
        self._has_limits = bool((tables.limits != [[0], [1]]).any())
        self._frame: tuple[BoxFrame, Callable[[int], None]] | None = None
        self.entries = len(self._scored)

    def prepare(self, scoring: Scoring) -> ScoringSteps:
        frames, reported = len(scoring.prediction), list[_Reported]()
        amounts, further = np.zeros((frames, self.entries, 3)), np.zeros((frames, FURTHER_AMOUNTS))
        observed, opinions, positions = np.zeros(frames), np.zeros(frames), np.zeros_like(scoring.positions)
        positions[:, RANK] = 1  # each frame gives its observation's whole F1 so far

        def read(batch: Batch) -> None:
            reported.clear()
            for row in range(frames):
                reported.append(self._read(batch, row, scoring, amounts[row], further[row]))
                verdict = reported[-1].verdict
                scoring.probability[row], positions[row, SCENE], observed[row], scoring.out_of_range[row] = verdict
            scoring.residual[:] = scoring.features
            scoring.allowed[:] = True  # the rules have had their say box by box

        def finish() -> None:
            # To these, a box fades as it stands still and an empty scene is right, so that neither pages anyone.
            opinions[:] = scoring.probability
            for row, (boxes, probability, breaks_rule, _) in enumerate(reported):
                scoring.broken[row, invariants.ALLOWED_CLASS] = breaks_rule
                if not scoring.probability[row]:  # it is blank, blind or not finite, so whatever is there is missed
                    probability[:] = amounts[row, :, RIGHT] = 0
                    further[row, DAMAGE] = 1
                    amounts[row, :, MISSED], further[row, BLIND_FRAMES] = self._tables.usual.objects[self._scored], 1
                scoring.probability[row] = _expected_f1(amounts[row], further[row, DAMAGE])
                scoring.broken[row, invariants.ALGORITHM] = len(boxes) and scoring.probability[row] < 0.5

        def own_fields(batch: Batch, row: int) -> dict[str, FrameBoxes]:
            boxes, probability, *_ = reported[row]
            own = boxes[:, :4], boxes[:, CLASS].astype(np.intp), boxes[:, SCORE], probability
            missed, size = float(amounts[row, :, MISSED].sum()), (batch.shapes[row][1], batch.shapes[row][0])
            named = self._classes, self._scored, batch.frames[row].rgb, batch.frames[row].origin
            return {"boxes": FrameBoxes(*own, missed, size, *named)}

        added = Amounts(np.tile(self._scored, (frames, 1)), amounts, np.zeros(3), further)
        return ScoringSteps(read, finish, own_fields, added, (observed, positions), opinions)

    def _read(self, batch: Batch, row: int, scoring: Scoring, amounts: Array, further: Array) -> _Reported:
        found, shape, (frame, judge) = batch.processed, batch.shapes[row], self._frame or self._bind(batch)
        boxes = boxes_in_frame(found, row, batch.framing, shape, batch.images.shape[1:])
        count, reported = len(boxes), int(np.count_nonzero(boxes[:, SCORE] >= self._tables.threshold))
        frame.boxes[:count], frame.taps[:] = found.boxes[row, :count], batch.outputs.taps[row]
        frame.image_stats[:] = batch.outputs.image_stats[row]
        frame.is_possible[:count] = self._possible(boxes, scoring.allowed[row], shape)
        judge(count)
        amounts[:], further[:] = frame.amounts, frame.further
        scoring.prediction[row], scoring.confidence[row] = (
            boxes[0, CLASS : SCORE + 1] if reported else (invariants.NOTHING_SEEN, 0)
        )
        if found.counts[row] == NOT_FINITE:
            scoring.prediction[row] = invariants.NO_CLASS
        breaks_rule = not frame.is_possible[:reported].all()
        return _Reported(boxes[:reported], frame.probability[:reported].copy(), breaks_rule, frame.verdict.tolist())

    def _bind(self, batch: Batch) -> tuple[BoxFrame, Callable[[int], None]]:
        frame = empty_frame(batch.processed.boxes[0], batch.outputs.taps[0], batch.outputs.image_stats[0], self.entries)
        entries = np.cumsum(self._tables.suppression.is_scored) - 1
        self._frame = frame, bind(judge_boxes, self._tables, self._judge, entries, self._memory, frame, later=(0,))
        return self._frame

    def _possible(self, boxes: Array, allowed: Array, shape: tuple[int, ...]) -> Array:
        classes = boxes[:, CLASS].astype(np.intp)
        if not self._has_limits:
            return np.asarray(allowed[classes])
        first, last = boxes[:, :2] / shape[1::-1], boxes[:, 2:4] / shape[1::-1]
        measures, limits = np.hstack([(first + last) / 2, last - first]), self._tables.limits[classes]
        return np.asarray(allowed[classes] & ((limits[:, 0] <= measures) & (measures <= limits[:, 1])).all(1))
