"""Sources that yield every one of their frames: folders, images and video files."""

import logging
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from sightcheck.runtime.common.errors import SightcheckError, WarnOnce
from sightcheck.runtime.frames.dwell import LOOK_SECONDS
from sightcheck.runtime.frames.frame import Frame, as_text
from sightcheck.runtime.frames.image_files import (
    FOREIGN_SUFFIXES,
    SUFFIXES,
    Unreadable,
    images_under,
    read_image,
)
from sightcheck.runtime.frames.rules import Rules
from sightcheck.runtime.frames.tags import read_tags

if TYPE_CHECKING:
    from sightcheck.runtime.frames.video_file import VideoFile

log = logging.getLogger(__name__)


DEFAULT_RATE = 30.0


class Recording:
    """A folder of images, one image or a video file. Each iteration starts from the first frame."""

    def __init__(self, path: Path, rules: Rules | None = None) -> None:
        self.name = as_text(path)
        self.rate = DEFAULT_RATE
        self._path = path
        self._images: list[Path] = []
        self._video: VideoFile | None = None
        self._warn = WarnOnce(log)
        try:
            if path.is_dir():
                self._images = images_under(path)
                if not self._images:
                    kinds = ", ".join(sorted(SUFFIXES))
                    raise SightcheckError(f"{path} holds no images: give a folder with {kinds} files.")
            elif not path.is_file():
                raise SightcheckError(f"There is no file or folder {path}: check the path.")
            elif path.suffix.lower() in SUFFIXES | FOREIGN_SUFFIXES - {".gif"}:  # FFmpeg plays a GIF
                read_image(path)
                self._images = [path]
            else:
                from sightcheck.runtime.frames import video_file  # PyAV is slow to load

                self._video = video_file.VideoFile(path)
                self.rate = self._video.rate or DEFAULT_RATE
            self._tags = read_tags(path, self._images, rules) if rules else {}
        except Unreadable as cause:
            raise SightcheckError(f"{path} {cause}.") from None
        except OSError as error:
            raise SightcheckError(
                f"Cannot read {error.filename}: {error.strerror}. Check the path and its permissions."
            ) from None

    def retag(self, rules: Rules) -> Callable[[], None]:
        return partial(setattr, self, "_tags", read_tags(self._path, self._images, rules))

    def __iter__(self) -> Iterator[Frame]:
        return self._video_frames(self._video) if self._video else self._image_frames()

    def _image_frames(self) -> Iterator[Frame]:
        for index, path in enumerate(self._images):
            name = path.name if path == self._path else path.relative_to(self._path).as_posix()
            tags, is_look = self._tags.get(name, {}), index % round(LOOK_SECONDS * self.rate) == 0
            yield Frame(path, index / self.rate, as_text(name), tags, self.name, keep_decoded=is_look)

    def _video_frames(self, video: "VideoFile") -> Iterator[Frame]:
        from sightcheck.runtime.frames.video_decoding import is_predicted, pixels_of

        count, time = 0, -1 / self.rate
        try:
            for frame, position in video.frames():
                # Raw streams have no positions, and those of joined files can jump back.
                time = position if position > time else time + 1 / self.rate
                picture, predicted = (pixels_of(frame), is_predicted(frame)) if frame else (None, False)
                yield Frame(picture, time, str(count), self._tags.get(str(count), {}), self.name, predicted=predicted)
                count += 1
        except Unreadable as cause:
            raise SightcheckError(f"{self.name} {cause}.") from None
        # AVI, Matroska and MPEG-TS skip damage without an error. Many files state only a guess at their length, so a
        # shortfall is no count of unreadable frames.
        if count < 0.95 * (stated := video.stated_frames):
            self._warn("%s gave %d frames but states %d: it may be damaged or cut short.", self.name, count, stated)
