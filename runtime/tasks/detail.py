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

    def overlay(self, image: Image) -> Image:
        """The frame with the result drawn on it."""
        return image
