"""What `evaluate` finds on one labelled set: the shape of a line of `--json`."""

from typing import Literal

from pydantic import Field

from sightcheck.kernels.alarm import MARGIN
from sightcheck.runtime.messages.contrast import Winner
from sightcheck.runtime.messages.report import Accuracy, Figure, Interval, Message, Shift

RAW, ORACLE = "raw", "oracle"
"""Beside the calibrators stand the model's own softmax and the oracle's probability."""
UNFAMILIARITY = "unfamiliarity"
SUREST = "surest-80"
"""The rule that accepts the 80% of frames with the highest probability."""


class Scores(Message):
    ece: Figure
    mce: Figure
    nll: Figure
    brier: Figure


class PixelScores(Scores):
    adaptive_ece: Figure
    classwise_ece: Figure
    ks_error: Figure
    prr: Figure | None


class HeldFigure(Interval):
    """An estimate and its interval, held against the truth. Each is None with nothing to tell by."""

    truth: Figure | None


class IoU(Message):
    """Each is None where it finds none of the class."""

    truth: Figure | None
    estimate: Figure | None


class Separation(Message):
    """The AUROCs with which a score tells what is out of distribution."""

    image: Figure | None
    """This set's images from those of the first set."""
    region: Figure | None
    """Pixels of foreign classes from those of the model's."""


class Accepted(Message):
    """The frames that a rule did not hand to a person."""

    share: Figure
    error: Figure | None
    tolerance: Figure | None = None


class ChangedImage(Message):
    file: str
    errors: int
    """How many more the bundle makes in it than the one that it is held against."""
    before: str
    after: str


class Versus(Message):
    """The bundle against another. `low` and `high` form a 90% interval for its accuracy less the other's."""

    model: str
    accuracy: Figure
    """These two are the other's."""
    estimate: Figure
    low: Figure
    high: Figure
    verdict: Winner
    scenes: int
    better: list[ChangedImage]
    worse: list[ChangedImage]
    """In both, the greatest change comes first."""


class Evaluation(Message):
    """A task with further fields gives its marker a subclass."""

    schema_version: Literal[1] = Field(default=1, alias="schema")
    data: str
    model: str
    task: str = ""
    frames: int
    unreadable: int
    accuracy: Figure
    """The truth."""
    estimates: dict[str, Figure]
    calibration: dict[str, PixelScores | Scores]
    monitor: Accuracy
    shift: Shift
    """These two are what `estimate` reports."""
    overlap: int | None
    """How many frames are calibration images, or None if the bundle cannot tell."""
    against: Versus | None = None
    missing: dict[str, str] = Field(default_factory=dict)
    """Each method that the bundle lacks, with the option of `export` that adds it."""
    accepted: dict[str, Accepted] = Field(default_factory=dict)
    errors_found: dict[str, Figure] = Field(default_factory=dict)
    """The share of the model's errors that each kind of ICOS invariant finds."""
    miou: HeldFigure | None = None
    """This field and the rest are a segmenter's, and null in the lines of other tasks."""
    iou: dict[str, IoU] | None = None
    foreign: Figure | None = None
    """The share of labelled pixels whose class the model does not have."""
    ood: dict[str, Separation] | None = None
    ood_against: str | None = None


def would_alarm(monitor: Accuracy) -> bool:
    """Whether a camera would, if it kept seeing such images. The few at hand are often too little evidence."""
    return monitor.alarm or (monitor.estimate is not None and monitor.estimate < (monitor.floor or 0) - MARGIN)
