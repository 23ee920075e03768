"""A bounded folder of the frames that a person should look at."""

from pathlib import Path

from sightcheck.runtime.frames.frame import Frame
from sightcheck.runtime.frames.images import Image
from sightcheck.runtime.outputs.rolling_folder import RollingFolder, as_jpeg
from sightcheck.runtime.tasks.frame_result import FrameResult


class ReviewFolder(RollingFolder):
    kind, option = "review", "--review"

    def offer(self, frames: list[Frame], results: list[FrameResult]) -> None:
        for frame, result in zip(frames, results, strict=True):
            if result.decision == "review":
                self.keep(frame, result)

    def encode(self, image: Image | Path, result: FrameResult) -> tuple[str, bytes]:
        return (image.suffix, image.read_bytes()) if isinstance(image, Path) else (".jpg", as_jpeg(image))
