"""What `evaluate` finds of a detector, beside what it finds of any model."""

from sightcheck.export.evaluation.results import Evaluation, HeldFigure
from sightcheck.runtime.messages.report import Figure, Message


class BoxTruth(Message):
    f1: HeldFigure
    precision: HeldFigure
    recall: HeldFigure
    boxes: int
    objects: int
    """Neither counts what is ignored."""


class ClassTruth(BoxTruth):
    ap50: Figure | None


class AtThreshold(Message):
    threshold: float
    f1: Figure | None
    precision: Figure | None
    recall: Figure | None


class DetectionTruth(BoxTruth):
    threshold: float
    map50: Figure | None
    """Of all the boxes that the bundle keeps, with the faint ones under the threshold."""
    map50_reported: Figure | None
    """Of the boxes from the threshold on, which are those that `--frames` has."""
    classes: dict[str, ClassTruth]
    thresholds: list[AtThreshold]
    unlisted: list[str]
    """Classes that the model reported, and that the set does not list. Only the estimates count their boxes."""


class BoxEvaluation(Evaluation):
    detection: DetectionTruth
