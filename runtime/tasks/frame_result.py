"""What users get for each frame."""

import math
from typing import Any, Literal, NamedTuple

from sightcheck.runtime.tasks.detail import Detail
from sightcheck.runtime.tasks.detection.frame_boxes import FrameBoxes
from sightcheck.runtime.tasks.segmentation.pixel_maps import PixelMaps


class FrameResult(NamedTuple):
    frame: str
    time: float
    prediction: str | None
    """The class's name, or None if the model's output was not finite."""
    class_index: int | None
    confidence: float
    """The model's own confidence, calibrated on clean images."""
    probability: float
    """The oracle's probability that the prediction is right."""
    broken: tuple[str, ...]
    decision: Literal["accept", "review"] | None = None
    """None without a tolerance or the vote."""
    vote: float | None = None
    """1.0 where all three models agree, 0.5 where two do, and otherwise 0.1."""
    maps: PixelMaps | None = None
    """A segmenter's. The prediction is then its largest class, and confidence and probability are means over pixels."""
    idle: bool = False
    """The scene was empty and the model did not run. There is no prediction or box, and both numbers are NaN."""
    boxes: FrameBoxes | None = None
    """A detector's. Prediction and confidence are then the best box's, if any, and the probability is the F1."""

    @classmethod
    def of_idle(cls, frame: str, time: float, own: dict[str, Any]) -> "FrameResult":
        return cls(frame, time, None, None, math.nan, math.nan, (), idle=True, **own)

    @property
    def detail(self) -> Detail:
        return next((own for own in (self.maps, self.boxes) if own is not None), Detail())
