"""Sources that yield every one of their frames: folders, images and video files."""

import logging
import math
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from sightcheck.runtime.common.errors import SightcheckError, WarnOnce
from sightcheck.runtime.common.memory import require_room_to_decode
from sightcheck.runtime.frames.dwell import LOOK_SECONDS
from sightcheck.runtime.frames.frame import Frame, as_text
from sightcheck.runtime.frames.image_files import (
    DECODER_BYTES,
    FOREIGN_SUFFIXES,
    MAX_PIXELS,
    SUFFIXES,
    Unreadable,
    images_under,
    read_image,
    require_few_pixels,
)
from sightcheck.runtime.frames.images import Image
from sightcheck.runtime.frames.rules import Rules
from sightcheck.runtime.frames.tags import read_tags

log = logging.getLogger(__name__)


DEFAULT_RATE = 30.0
SHORTEST_SEARCH, LONGEST_SEARCH = 30, 10_000
"""Bounds on the failed reads in a row after which a video is over."""


class Recording:
    """A folder of images, one image or a video file. Each iteration starts from the first frame."""

    def __init__(self, path: Path, rules: Rules | None = None) -> None:
        self.name = as_text(path)
        self.rate = DEFAULT_RATE
        self._path = path
        self._images: list[Path] = []
        self._decoder_bytes = 0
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
                self.rate, self._decoder_bytes = _probe_video(path)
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
        return self._image_frames() if self._images else self._video_frames()

    def _image_frames(self) -> Iterator[Frame]:
        for index, path in enumerate(self._images):
            name = path.name if path == self._path else path.relative_to(self._path).as_posix()
            tags, is_look = self._tags.get(name, {}), index % round(LOOK_SECONDS * self.rate) == 0
            yield Frame(path, index / self.rate, as_text(name), tags, self.name, keep_decoded=is_look)

    def _blame_memory(self) -> None:
        """A decoder that runs out of memory seems to meet damage, or the video's end."""
        require_room_to_decode(self.name, self._decoder_bytes)

    def _video_frames(self) -> Iterator[Frame]:
        with _open_video(self._path) as capture:
            stated = capture.get(cv2.CAP_PROP_FRAME_COUNT)
            count, time = 0, -1 / self.rate
            for image in _read_past_damage(capture, stated, self._blame_memory):
                position = 0.0 if image is None else capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
                # Raw streams have no positions, and those of joined files can jump back.
                time = position if position > time else time + 1 / self.rate
                tags = self._tags.get(str(count), {})
                yield Frame(image, time, str(count), tags, self.name, predicted=is_predicted(capture))
                count += 1
        # AVI, Matroska and MPEG-TS skip damage without a failed read. Many files state only a guess at their
        # length, so a shortfall is no count of unreadable frames.
        if count < 0.95 * stated:
            self._warn("%s gave %d frames but states %d: it may be damaged or cut short.", self.name, count, stated)


def open_with_ffmpeg(location: str, parameters: list[int]) -> cv2.VideoCapture:
    """FFmpeg and OpenCV print their own complaints, and those can quote a camera's URL with its password.

    Both have one log level for the whole process, so it is lowered only once a video is opened.
    """
    os.environ["OPENCV_FFMPEG_LOGLEVEL"] = "-8"  # AV_LOG_QUIET
    # Or OpenCV opens one stream at a time, and each camera that hangs delays the others' return.
    os.environ.setdefault("OPENCV_FFMPEG_IS_THREAD_SAFE", "1")
    cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
    return cv2.VideoCapture(location, cv2.CAP_FFMPEG, parameters)


def is_predicted(capture: cv2.VideoCapture) -> bool:
    """Of the frame last read. Only FFmpeg says, and OpenCV's other backends read whole frames."""
    return capture.get(cv2.CAP_PROP_FRAME_TYPE) in (ord("P"), ord("B"))


@contextmanager
def _open_video(path: Path) -> Iterator[cv2.VideoCapture]:
    # Absolute, because FFmpeg takes what precedes the colon of a name such as 12:00.mp4 for a protocol.
    location = str(path.absolute())
    if as_text(location) != location:  # it would crash OpenCV
        raise SightcheckError(f"The path {as_text(location)} is not valid UTF-8: rename it.")
    # Half the cores keep ahead of the model, and each further decoding thread costs time of its own.
    capture = open_with_ffmpeg(location, [cv2.CAP_PROP_N_THREADS, max(1, cv2.getNumberOfCPUs() // 2)])
    try:
        yield capture
    finally:
        capture.release()


def _probe_video(path: Path) -> tuple[float, int]:
    """Its frame rate, and the bytes that decoding a further frame may take."""
    with _open_video(path) as capture:
        width, height = int(capture.get(cv2.CAP_PROP_FRAME_WIDTH)), int(capture.get(cv2.CAP_PROP_FRAME_HEIGHT))
        require_few_pixels(width, height)
        # FFmpeg plays a text file as a film of a terminal.
        is_text = capture.get(cv2.CAP_PROP_FOURCC) == cv2.VideoWriter.fourcc(*"ansi")
        if is_text or not any(capture.grab() for _ in range(LONGEST_SEARCH)):
            require_room_to_decode(as_text(path), (width * height or MAX_PIXELS // 4) * DECODER_BYTES)
            raise SightcheckError(f"{path} is not a readable video or image: check that it is one, and is whole.")
        rate = capture.get(cv2.CAP_PROP_FPS)
    return rate if 0 < rate < math.inf else DEFAULT_RATE, width * height * DECODER_BYTES


def _read_past_damage(
    capture: cv2.VideoCapture, stated: float, on_failure: Callable[[], None]
) -> Iterator[Image | None]:
    """OpenCV fails alike on a damaged frame and at the end. Only a later good frame tells them apart."""
    count = failures = 0
    while failures < min(max(stated - count, SHORTEST_SEARCH), LONGEST_SEARCH):
        succeeded, image = capture.read()
        if succeeded:
            yield from [None] * failures
            yield np.asarray(image, np.uint8)
            count, failures = count + failures + 1, 0
        else:
            if count + failures < stated or stated <= 0:
                on_failure()
            failures += 1
