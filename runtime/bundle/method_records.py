"""What the manifest says of the optional methods."""

from sightcheck.runtime.messages.method_names import CalibratorName
from sightcheck.runtime.messages.protocol import Share
from sightcheck.runtime.messages.report import Message


class HeldOut(Message):
    """How well a calibrator's confidence told right from wrong predictions, on folds that it was not fitted on."""

    ece: float
    brier: float


class HandOff(Message):
    tolerance: Share
    threshold: Share | None
    """The lowest probability to accept. None if the calibration images prove none safe: every frame is reviewed."""
    kept: Share
    bound: Share
    """With 95% confidence, the error among such kept frames is no higher."""


class Methods(Message):
    calibrator: CalibratorName = "temperature"
    calibration: dict[str, HeldOut] = {}
    reclassified_by: str | None = None
    """The calibrator that is part of the graph, and so may have changed predictions."""
    hand_off: HandOff | None = None
    companions: list[Share] = []
    """The accuracy of each."""
