"""The segmentation task and its figures."""

from typing import Any, ClassVar

import numpy as np

from sightcheck.runtime.messages.choices import PixelCalibratorName
from sightcheck.runtime.messages.figures import ACCURACY
from sightcheck.runtime.messages.report import Interval, Message
from sightcheck.runtime.stats.interval import Estimate
from sightcheck.runtime.stats.window import WindowSums
from sightcheck.runtime.tasks.base import Ratio, Task
from sightcheck.runtime.tasks.segmentation.map_maker import MapMaker
from sightcheck.runtime.tasks.segmentation.scorer import PointScorer, SegmenterTables

PRESENT_SHARE = 0.002
"""A class that is never predicted counts as present, with an IoU of 0, once this share of pixels is expected of it."""


class Segmentation(Message):
    """What a segmenter's manifest says of it."""

    calibrator: PixelCalibratorName
    held_out_nll: dict[str, float]
    """Of each calibrator, on clean and edited images alike."""
    miou: float
    """On the calibration images."""


class SegmentationTask(Task):
    name, noun = "segmentation", "segmenter"
    tables_type: ClassVar[type] = SegmenterTables
    ratios = {ACCURACY: Ratio((0, 1, 0), (0, 1, 1))}
    draws = True
    picture_may_change = True  # it inspects parts too, and every pixel has an answer to doubt

    @property
    def post_processor(self) -> MapMaker:
        return MapMaker(getattr(self.tables.calibrators, self.record.calibrator), self.tables.upsampling)

    def new_scorer(self) -> PointScorer:
        return PointScorer(self.tables, self.judge)

    def report_fields(self, sums: WindowSums | None, accuracy: Estimate | None) -> dict[str, Any]:
        if not (sums and accuracy):
            return {"miou": Interval(estimate=None, low=None, high=None), "iou": {}}
        by_class = [estimate_iou(sums, each) for each in (accuracy.value, accuracy.low, accuracy.high)]
        value, low, high = (sum(iou.values()) / len(iou) for iou in by_class)
        named = {self.classes[index]: iou for index, iou in by_class[0].items()}
        return {"miou": Interval(estimate=value, low=low, high=high), "iou": named}


def estimate_iou(summary: WindowSums, accuracy: float) -> dict[int, float]:
    """By class, with the expected errors scaled so that the window has this accuracy."""
    predicted, right, missed = summary.by_class.T / summary.frames
    present, expected = np.flatnonzero((predicted > 0) | (missed > PRESENT_SHARE)), right.sum()
    if accuracy < expected:  # further errors fall on what was right, and are missed like the others
        hits = right * accuracy / expected
    else:
        hits = predicted - (predicted - right) * (1 - accuracy) / (1 - expected + 1e-12)
    unions = predicted + missed * (1 - accuracy) / (missed.sum() + 1e-12)
    return dict(zip(present.tolist(), (hits[present] / (unions[present] + 1e-12)).clip(0, 1).tolist(), strict=True))
