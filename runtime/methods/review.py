"""A bounded folder of the frames that a person should look at."""

import hashlib
import json
import logging
import os
import re
import threading
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import datetime, timezone
from pathlib import Path

import cv2
import numpy as np

from sightcheck.runtime.errors import SightcheckError
from sightcheck.runtime.images import Image
from sightcheck.runtime.results import FrameResult
from sightcheck.runtime.sources import Frame

log = logging.getLogger(__name__)

MAX_WAITING_BYTES = 2**26
PICTURE_NAME = re.compile(r"review-\d{8}T\d{12}Z-[0-9a-f]{12}\.(?!json)\w+")


class ReviewFolder:
    """Keeps the newest `limit` frames, each a picture and a JSON note. A thread writes, so inference never waits.

    A name ends in a hash of both files. That tells ours, from earlier runs too, from what a person added or changed.
    """

    def __init__(self, folder: Path, limit: int) -> None:
        if limit < 1:
            raise SightcheckError(f"--review-limit is {limit}: give a number of frames, 1 or more.")
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
        if not (folder.is_dir() and os.access(folder, os.W_OK)):
            raise SightcheckError(f"Cannot write in {folder}: give --review a folder that you may write to.")
        self._folder, self._limit = folder, limit
        self._saved = deque(sorted(path for path in folder.iterdir() if PICTURE_NAME.fullmatch(path.name)))
        self._waiting: deque[tuple[Image | Path, dict[str, object]]] = deque()
        self._waiting_bytes = 0
        self._lock = threading.Lock()
        self._writer = ThreadPoolExecutor(1, "sightcheck-review")
        self._writing = self._warned = False

    def offer(self, frames: list[Frame], results: list[FrameResult]) -> None:
        for frame, result in zip(frames, results, strict=True):
            if result.decision != "review" or frame.image is None:
                continue
            # The caller may reuse its buffer.
            image = frame.image if isinstance(frame.image, Path) else frame.image.copy()
            with self._lock:
                self._waiting.append((image, {"source": frame.source, **result._asdict()}))
                self._waiting_bytes += getattr(image, "nbytes", 0)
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

    def _take(self) -> tuple[Image | Path, dict[str, object]]:
        image, note = self._waiting.popleft()
        self._waiting_bytes -= getattr(image, "nbytes", 0)
        return image, note

    def _write_waiting(self) -> None:
        while True:
            with self._lock:
                self._writing = bool(self._waiting)
                if not self._writing:
                    return
                image, note = self._take()
            try:
                self._save(image, json.dumps(note, default=float).encode())
            except (OSError, cv2.error) as error:
                self._warn(error)

    def _save(self, image: Image | Path, note: bytes) -> None:
        if isinstance(image, Path):
            suffix, content = image.suffix, image.read_bytes()
        else:
            suffix, content = ".jpg", np.asarray(cv2.imencode(".jpg", image)[1]).tobytes()
        while len(self._saved) >= self._limit:
            _remove_if_ours(self._saved.popleft())
        picture = (
            self._folder / f"review-{datetime.now(timezone.utc):%Y%m%dT%H%M%S%f}Z-{_digest(content, note)}{suffix}"
        )
        try:
            picture.with_suffix(".json").write_bytes(note)
            picture.write_bytes(content)
        except OSError:
            for path in picture, picture.with_suffix(".json"):
                path.unlink(missing_ok=True)
            raise
        self._saved.append(picture)

    def _warn(self, cause: object) -> None:
        if not self._warned:
            self._warned = True
            log.warning("Some frames for review are not saved in %s: %s.", self._folder, cause)


def _digest(picture: bytes, note: bytes) -> str:
    return hashlib.sha256(picture + note).hexdigest()[:12]


def _remove_if_ours(picture: Path) -> None:
    note = picture.with_suffix(".json")
    with suppress(FileNotFoundError):
        if picture.stem.endswith(_digest(picture.read_bytes(), note.read_bytes())):
            picture.unlink()
            note.unlink()
