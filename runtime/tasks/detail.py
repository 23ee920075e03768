"""What a frame's result holds beyond its one prediction, as the files and audits of a run use it."""

from typing import Any

from sightcheck.runtime.frames.images import Image


class Detail:
    """A classifier's, which is nothing. Other tasks extend it."""

    @property
    def nbytes(self) -> int:
        return 0

    def line_fields(self) -> dict[str, Any]:
        """What it adds to the frame's line in `--frames`."""
        return {}

    def audit_question(self, class_index: int | None) -> dict[str, Any]:
        """The fields of an audit sample that say what a labeller is asked, and what the model answered."""
        return {"points": [], "predictions": [class_index]}

    def error_variance(self, probability: float) -> float:
        """Of the number of the frame's errors. Audits draw a frame in proportion to its root."""
        return probability * (1 - probability)

    def audit_means(self) -> dict[str, float]:
        """The frame's part in those fields of an audit sample that are means over all the frames."""
        return {}

    def overlay(self, image: Image) -> Image:
        """The frame with the result drawn on it."""
        return image
