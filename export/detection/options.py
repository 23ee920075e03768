"""The options of `export` that only a detector takes."""

from typing import Annotated

from sightcheck.export.options import FitOptions
from sightcheck.runtime.common.errors import SightcheckError
from sightcheck.runtime.common.options import Help

LEAST_THRESHOLD, DEFAULT_THRESHOLD = 0.01, 0.25
OVERLAP_HELP = "Of two boxes with a greater IoU, the weaker is suppressed. By default, as in the model's own library."


class DetectorOptions(FitOptions):
    heading = "For detectors"

    need_no_labels = (*FitOptions.need_no_labels, "overlap")

    overlap: Annotated[float | None, Help(OVERLAP_HELP, "IOU")] = None

    def check(self) -> None:
        if self.overlap is not None and not 0 <= self.overlap <= 1:
            raise SightcheckError(f"--overlap is {self.overlap:g}: give an IoU from 0 to 1, such as 0.7.")

    def least_score(self) -> float:
        """Of the boxes that are reported, and judged."""
        if self.threshold is None:
            return DEFAULT_THRESHOLD
        if not LEAST_THRESHOLD <= self.threshold < 1:
            raise SightcheckError(
                f"--threshold is {self.threshold:g}: give a score from {LEAST_THRESHOLD} to under 1, such as 0.25."
            )
        return self.threshold
