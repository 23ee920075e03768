"""The detection task and its figures."""

from typing import Any, ClassVar

import numpy as np

from sightcheck.kernels.box_counts import FURTHER_AMOUNTS, BoxTables
from sightcheck.kernels.window import PREDICTED
from sightcheck.runtime.messages.figures import ACCURACY
from sightcheck.runtime.messages.report import Cause, ClassFigures, DetectionFigures, Interval, Message
from sightcheck.runtime.stats.interval import ErrorModel, Estimate
from sightcheck.runtime.stats.shift import Reference
from sightcheck.runtime.stats.window import WindowSums
from sightcheck.runtime.tasks.base import Ratio, Task
from sightcheck.runtime.tasks.detection.box_finder import BoxFinder
from sightcheck.runtime.tasks.detection.figures import BoxEstimates, estimate_boxes
from sightcheck.runtime.tasks.detection.frame_boxes import FrameBoxes
from sightcheck.runtime.tasks.detection.scorer import BoxScorer

NARROW = 0.5
"""A class's precision is given without its interval only if that is no wider."""


class Detection(Message):
    """What a detector's manifest says of it."""

    form: str
    threshold: float
    overlap: float
    """The IoU of suppression, or 1 where the model does its own."""
    scored: list[str]
    """The classes that the labels list."""
    objects: int
    precision: float
    recall: float
    """These three are of the calibration images."""


class DetectionTask(Task):
    name, noun = "detection", "detector"
    tables_type: ClassVar[type] = BoxTables
    ratios = {
        ACCURACY: Ratio((0, 2, 0), (1, 1, 1)),
        "precision": Ratio((0, 1, 0), (1, 0, 0)),
        "recall": Ratio((0, 1, 0), (0, 1, 1)),
    }
    draws, has_class_mix, further_amounts = True, False, FURTHER_AMOUNTS

    @property
    def post_processor(self) -> BoxFinder:
        return BoxFinder(self.tables.suppression)

    @property
    def answers(self) -> list[str]:
        return list(self.record.scored)

    @property
    def chance(self) -> float:
        return 0.0

    def new_scorer(self) -> BoxScorer:
        return BoxScorer(self.tables, self.judge, self.classes)

    def idle_fields(self, size: tuple[int, int], rgb: bool) -> dict[str, Any]:
        indices, scores = np.empty(0, np.intp), np.empty(0)
        scored = np.flatnonzero(self.tables.suppression.is_scored)
        return {"boxes": FrameBoxes(np.empty((0, 4)), indices, scores, scores, 0.0, size, self.classes, scored, rgb)}

    def is_found_blind(self, scorer: BoxScorer) -> bool:
        return scorer.blindness.is_blind

    def estimate(
        self, sums: WindowSums, model: ErrorModel, reference: Reference, cause: Cause | None
    ) -> Estimate | None:
        return estimate_boxes(sums, self.tables, cause == "unfamiliar").f1

    def precision_by_class(self, sums: WindowSums, model: ErrorModel) -> dict[int, float]:
        known = {label: each.precision for label, each in self._by_class(sums, False).items() if each.precision}
        return {label: each.value for label, each in known.items() if each.high - each.low <= NARROW}

    def report_fields(self, sums: WindowSums | None, accuracy: Estimate | None) -> dict[str, Any]:
        if not (sums and accuracy):
            return {self.name: DetectionFigures(**_fields(BoxEstimates(None, None, None), 0))}
        boxes = sums.by_class[:, PREDICTED]
        classes = {
            self.classes[label]: ClassFigures(**_fields(each, boxes[label]), f1=_interval(each.f1))
            for label, each in self._by_class(sums, accuracy.unfamiliar).items()
        }
        whole = estimate_boxes(sums, self.tables, accuracy.unfamiliar)
        return {self.name: DetectionFigures(**_fields(whole, boxes.sum()), classes=classes)}

    def _by_class(self, sums: WindowSums, is_unfamiliar: bool) -> dict[int, BoxEstimates]:
        found = {
            label: estimate_boxes(sums, self.tables, is_unfamiliar, label)
            for label in np.flatnonzero(sums.by_class.any(1)).tolist()
        }
        return {label: each for label, each in found.items() if each.f1}


def _fields(estimates: BoxEstimates, boxes: float) -> dict[str, Any]:
    return {"precision": _interval(estimates.precision), "recall": _interval(estimates.recall), "boxes": round(boxes)}


def _interval(estimate: Estimate | None) -> Interval:
    value, low, high = estimate[:3] if estimate else (None, None, None)
    return Interval(estimate=value, low=low, high=high)
