"""The options for the files that frames' results go to."""

from pathlib import Path
from typing import Annotated

from sightcheck.runtime.common.errors import SightcheckError
from sightcheck.runtime.common.options import Help, Options


class OutputOptions(Options):
    heading = "Files"

    frames: Annotated[Path | None, Help("Write one line of JSON for each frame here.", "FILE")] = None
    overlays: Annotated[Path | None, Help("Save frames here with their results drawn on them.", "DIR")] = None

    @property
    def wants_results(self) -> bool:
        """Whether anything reads each frame's result."""
        return bool(self.frames or self.overlays)


class PacedOutputOptions(OutputOptions):
    """For a run, which would fill any disk with every line and overlay."""

    heading = "Files"

    frames_limit: Annotated[float, Help("The most megabytes that --frames and its FILE.1 hold.", "MB")] = 500
    overlay_every: Annotated[float, Help("Seconds between a source's overlays.")] = 10
    overlay_limit: Annotated[int, Help("The most overlays that the folder keeps.")] = 1000

    def check(self) -> None:
        if not self.frames_limit > 0:
            raise SightcheckError(f"--frames-limit is {self.frames_limit:g}: give a number of megabytes above 0.")
