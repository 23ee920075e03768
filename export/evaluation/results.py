"""What `evaluate` finds on one labelled set: the shape of a line of `--json`."""

from typing import Literal

from pydantic import Field

from sightcheck.runtime.report import Accuracy, Figure, Message, Shift

RAW, ORACLE = "raw", "oracle"
"""Beside the calibrators stand the model's own softmax and the oracle's probability."""
SUREST = "surest-80"
"""The rule that accepts the 80% of frames with the highest probability."""


class Scores(Message):
    ece: Figure
    mce: Figure
    nll: Figure
    brier: Figure


class Accepted(Message):
    """The frames that a rule did not hand to a person."""

    share: Figure
    error: Figure | None
    tolerance: Figure | None = None


class Evaluation(Message):
    schema_version: Literal[1] = Field(default=1, alias="schema")
    data: str
    model: str
    frames: int
    unreadable: int
    accuracy: Figure
    """The truth."""
    estimates: dict[str, Figure]
    calibration: dict[str, Scores]
    monitor: Accuracy
    shift: Shift
    """These two are what `estimate` reports."""
    overlap: int | None
    """How many frames are calibration images, or None if the bundle cannot tell."""
    missing: dict[str, str]
    """Each method that the bundle lacks, with the option of `export` that adds it."""
    accepted: dict[str, Accepted] = Field(default_factory=dict)
    errors_found: dict[str, Figure] = Field(default_factory=dict)
    """The share of the model's errors that each kind of ICOS invariant finds."""
