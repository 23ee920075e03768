"""What the manifest says of the optional methods."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

from sightcheck.runtime.protocol import Share

CalibratorName = Literal["temperature", "vector", "matrix", "platt", "histogram", "isotonic", "bbq"]
PixelCalibratorName = Literal["temperature", "clusters", "local"]


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class HeldOut(_Record):
    """How well a calibrator's confidence told right from wrong predictions, on folds that it was not fitted on."""

    ece: float
    brier: float


class HandOff(_Record):
    tolerance: Share
    threshold: Share | None
    """The lowest probability to accept. None if the calibration images prove none safe: every frame is reviewed."""
    kept: Share
    bound: Share
    """With 95% confidence, the error among such kept frames is no higher."""


class Methods(_Record):
    calibrator: CalibratorName = "temperature"
    calibration: dict[str, HeldOut] = {}
    reclassified_by: str | None = None
    """The calibrator that is part of the graph, and so may have changed predictions."""
    hand_off: HandOff | None = None
    companions: list[Share] = []
    """The accuracy of each."""
