"""A bounded folder of pictures, written beside inference."""

import hashlib
import json
import logging
import os
import re
import threading
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import datetime, timezone
from pathlib import Path
from typing import ClassVar

import cv2
import numpy as np

from sightcheck.runtime.common.disk import is_disk_trouble, is_read_only
from sightcheck.runtime.common.errors import SightcheckError, WarnOnce
from sightcheck.runtime.common.memory import lacks_memory
from sightcheck.runtime.frames.frame import Frame
from sightcheck.runtime.frames.images import Image
from sightcheck.runtime.frames.video_picture import whole
from sightcheck.runtime.tasks.frame_result import FrameResult

log = logging.getLogger(__name__)

MAX_WAITING_BYTES = 2**26
NOTED = {
    "frame",
    "time",
    "prediction",
    "class_index",
    "confidence",
    "probability",
    "broken",
    "decision",
    "vote",
    "idle",
}
"""The fields of a result that a picture's note holds."""


def make_folder(folder: Path, option: str) -> None:
    """A wrong path is refused. A disk that is full or read-only shows when a picture is saved."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        if is_disk_trouble(error):
            return
    if not (folder.is_dir() and (os.access(folder, os.W_OK) or is_read_only(folder))):
        raise SightcheckError(f"Cannot write in {folder}: give {option} a folder that you may write to.")


def require_outside(folder: Path | None, option: str, sources: Sequence[str]) -> None:
    for source in sources:
        if folder and folder.resolve().is_relative_to(Path(source).resolve()):
            raise SightcheckError(f"Pictures in {folder} would be read as frames: keep {option} outside {source}.")


def as_jpeg(image: Image) -> bytes:
    return np.asarray(cv2.imencode(".jpg", image)[1]).tobytes()


class RollingFolder(ABC):
    """Keeps the newest `limit` frames, each a picture and a JSON note. A thread writes, so inference never waits.

    A name ends in a hash of both files. That tells ours, from earlier runs too, from what a person added or changed.
    """

    kind: ClassVar[str]
    """The word that opens each file's name, and that of the option for the limit."""
    option: ClassVar[str]

    def __init__(self, folder: Path, limit: int) -> None:
        if limit < 1:
            raise SightcheckError(f"--{self.kind}-limit is {limit}: give a number of frames, 1 or more.")
        make_folder(folder, self.option)
        self._folder, self._limit = folder, limit
        picture_name = re.compile(self.kind + r"-\d{8}T\d{12}Z-[0-9a-f]{12}\.(?!json)\w+")
        self._saved = deque(sorted(path for path in folder.glob("*") if picture_name.fullmatch(path.name)))
        self._waiting: deque[tuple[Image | Path, str, FrameResult]] = deque()
        self._waiting_bytes = 0
        self._lock = threading.Lock()
        self._writer = ThreadPoolExecutor(1, f"sightcheck-{self.kind}")
        self._writing, self._warn_once = False, WarnOnce(log)

    @abstractmethod
    def encode(self, image: Image | Path, result: FrameResult) -> tuple[str, bytes]:
        """The picture's suffix and content. The writing thread calls it."""

    def keep(self, frame: Frame, result: FrameResult) -> None:
        if frame.image is None:
            return
        # The caller may reuse its buffer.
        image = frame.image if isinstance(frame.image, Path) else whole(frame.image).copy()
        with self._lock:
            self._waiting.append((image, frame.source, result))
            self._waiting_bytes += _size(image, result)
            while len(self._waiting) > self._limit:  # the folder would not keep it either
                self._take()
            while self._waiting_bytes > MAX_WAITING_BYTES and len(self._waiting) > 1:
                self._take()
                self._warn("they come faster than the disk takes them")
            if not self._writing:
                self._writing = True
                self._writer.submit(self._write_waiting)

    def flush(self) -> None:
        self._writer.submit(lambda: None).result()

    def _take(self) -> tuple[Image | Path, str, FrameResult]:
        image, source, result = self._waiting.popleft()
        self._waiting_bytes -= _size(image, result)
        return image, source, result

    def _write_waiting(self) -> None:
        while True:
            with self._lock:
                self._writing = bool(self._waiting)
                if not self._writing:
                    return
                waiting = self._take()
            try:
                self._save(*waiting)
            except (OSError, cv2.error, MemoryError) as error:
                self._warn("there is not enough memory" if lacks_memory(error) else error)

    def _save(self, image: Image | Path, source: str, result: FrameResult) -> None:
        suffix, content = self.encode(image, result)
        fields = {name: value for name, value in result._asdict().items() if name in NOTED}
        note = json.dumps({"source": source, **fields, **result.detail.line_fields()}, default=float).encode()
        while len(self._saved) >= self._limit:
            _remove_if_ours(self._saved.popleft())
        now = datetime.now(timezone.utc)
        picture = self._folder / f"{self.kind}-{now:%Y%m%dT%H%M%S%f}Z-{digest(content, note)}{suffix}"
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            picture.with_suffix(".json").write_bytes(note)
            picture.write_bytes(content)
        except OSError:
            for path in picture, picture.with_suffix(".json"):
                path.unlink(missing_ok=True)
            raise
        self._saved.append(picture)

    def _warn(self, cause: object) -> None:
        self._warn_once("Some frames for %s are not saved in %s: %s.", self.option, self._folder, cause)


def _size(image: Image | Path, result: FrameResult) -> int:
    return getattr(image, "nbytes", 0) + result.detail.nbytes


def digest(picture: bytes, note: bytes) -> str:
    return hashlib.sha256(picture + note).hexdigest()[:12]


def _remove_if_ours(picture: Path) -> None:
    note = picture.with_suffix(".json")
    with suppress(FileNotFoundError):
        if picture.stem.endswith(digest(picture.read_bytes(), note.read_bytes())):
            picture.unlink()
            note.unlink()


class ReviewFolder(RollingFolder):
    """The frames that a person should look at."""

    kind, option = "review", "--review"

    def offer(self, frames: list[Frame], results: list[FrameResult]) -> None:
        for frame, result in zip(frames, results, strict=True):
            if result.decision == "review":
                self.keep(frame, result)

    def encode(self, image: Image | Path, result: FrameResult) -> tuple[str, bytes]:
        return (image.suffix, image.read_bytes()) if isinstance(image, Path) else (".jpg", as_jpeg(image))
