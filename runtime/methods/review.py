"""A bounded folder of the frames that a person should look at."""

from pathlib import Path

from sightcheck.runtime.images import Image
from sightcheck.runtime.results import FrameResult
from sightcheck.runtime.rolling_folder import RollingFolder, as_jpeg
from sightcheck.runtime.sources import Frame


class ReviewFolder(RollingFolder):
    kind, option = "review", "--review"

    def offer(self, frames: list[Frame], results: list[FrameResult]) -> None:
        for frame, result in zip(frames, results, strict=True):
            if result.decision == "review":
                self.keep(frame, result)

    def encode(self, image: Image | Path, result: FrameResult) -> tuple[str, bytes]:
        return (image.suffix, image.read_bytes()) if isinstance(image, Path) else (".jpg", as_jpeg(image))
