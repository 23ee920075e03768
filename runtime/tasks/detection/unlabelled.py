"""A detector in a bundle made without labels."""

from typing import Any, NamedTuple

import numpy as np

from sightcheck.kernels import invariants
from sightcheck.kernels.arrays import Array
from sightcheck.kernels.boxes import CLASS, NOT_FINITE, SCORE, Suppression
from sightcheck.runtime.backends.batch import Batch
from sightcheck.runtime.tasks.base import Scoring
from sightcheck.runtime.tasks.detection.box_finder import boxes_in_frame
from sightcheck.runtime.tasks.detection.frame_boxes import FrameBoxes
from sightcheck.runtime.tasks.detection.task import DetectionTask
from sightcheck.runtime.tasks.unlabelled import UnlabelledTask


class ReportedBoxes(NamedTuple):
    suppression: Suppression
    """It keeps no box under the threshold."""


class UnlabelledDetection(UnlabelledTask, DetectionTask):
    tables_type = ReportedBoxes

    @property
    def answers(self) -> list[str]:
        return list(self.classes)

    def answer(self, batch: Batch, row: int, scoring: Scoring) -> None:
        count = batch.processed.counts[row]
        boxes = batch.processed.boxes[row, : max(count, 0)]
        nothing = invariants.NO_CLASS if count == NOT_FINITE else invariants.NOTHING_SEEN
        scoring.prediction[row], scoring.confidence[row] = boxes[0, CLASS : SCORE + 1] if count > 0 else (nothing, 0)
        scoring.probability[row] = boxes[:, SCORE].mean() if count > 0 else 1

    def own_fields(self, batch: Batch, row: int, scoring: Scoring) -> dict[str, Any]:
        shape, scored = batch.shapes[row], np.flatnonzero(self.tables.suppression.is_scored)
        boxes = boxes_in_frame(batch.processed, row, batch.framing, shape, batch.images.shape[1:])
        classes, scores = boxes[:, CLASS].astype(np.intp), boxes[:, SCORE]
        probability: Array = scores * scoring.allowed[row, classes]
        named = self.classes, scored, batch.frames[row].rgb, batch.frames[row].origin
        return {"boxes": FrameBoxes(boxes[:, :4], classes, scores, probability, 0.0, (shape[1], shape[0]), *named)}
