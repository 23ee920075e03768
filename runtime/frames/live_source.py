"""Sources that do not wait for their reader: cameras, streams and replayed recordings."""

import logging
import math
import os
import re
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Mapping
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

import cv2
import numpy as np

from sightcheck.runtime.common.errors import SightcheckError
from sightcheck.runtime.common.memory import lacks_memory
from sightcheck.runtime.common.threads import Backoff, pause
from sightcheck.runtime.common.urls import may_be_url, parse_url, public_name
from sightcheck.runtime.frames.camera_health import CameraWatch
from sightcheck.runtime.frames.frame import Frame
from sightcheck.runtime.frames.image_files import Unreadable, decode
from sightcheck.runtime.frames.posted_images import PostedImages
from sightcheck.runtime.frames.rate_limit import RateLimit
from sightcheck.runtime.frames.recording import Recording
from sightcheck.runtime.frames.rules import Rules
from sightcheck.runtime.frames.video_picture import VideoPicture

if TYPE_CHECKING:
    from sightcheck.runtime.frames.gstreamer import Pipeline
    from sightcheck.runtime.frames.network_camera import NetworkCamera

log = logging.getLogger(__name__)


TIMEOUT_SECONDS = 5.0
FIRST_RETRY_SECONDS, LONGEST_RETRY_SECONDS = 0.5, 2.0
CLOSE_SECONDS = 1.0
HUNG_SECONDS, MOST_HUNG_THREADS = 60.0, 3
"""Every open and read should time out long before that."""
FAILED_READS_ALLOWED = 30
MAX_WATCH_SECONDS = 86_400
SNAPSHOT_SECONDS = 1.0
BACKLOG_SECONDS = 0.05
"""A reader that takes several frames at once gets none that came longer than this before the newest."""
SCHEMES = "rtsp", "rtmp", "http"
GSTREAMER_PREFIXES = ("gst:", "csi:")


def open_source(spec: str, loop: bool = False, rules: Rules | None = None) -> "Recording | LiveSource":
    """The source that a user named. `loop` replays a recording like a camera. `rules` name the tags to read."""
    if not spec:
        raise SightcheckError(
            "The source is empty: give a folder, an image, a video, a camera or its URL, such as rtsp://."
        )
    if spec.startswith(GSTREAMER_PREFIXES) and not os.path.exists(spec):  # noqa: PTH110 (Path raises on a long one)
        return LiveSource(spec)
    is_camera_number = re.fullmatch(r"[0-9]{1,3}", spec) and not Path(spec).exists()
    if is_camera_number or spec.startswith(("/dev/video", "/dev/v4l/")) or "://" in spec:
        return LiveSource(spec)
    if may_be_url(spec) and not os.path.exists(spec):  # noqa: PTH110
        raise SightcheckError(
            "The source is neither a path nor a URL: start a camera's URL with rtsp://, rtmp:// or http://."
        )
    recording = Recording(Path(spec), rules)
    return LiveSource(recording) if loop else recording


def tell_apart(marks: Mapping["Recording | LiveSource | PostedImages", object]) -> None:
    """Adds each source's mark to its name if two would be alike, as a name leaves out what may be secret."""
    if len({source.name for source in marks}) < len(marks):
        for source, mark in marks.items():
            source.name += f" ({mark})"


class LiveSource:
    """While entered, a thread drains the source and keeps only as many of its newest frames as are taken at once.

    `source` is a camera's number or device path, a URL, a GStreamer source, or a recording to replay forever.
    """

    def __init__(self, source: str | Recording) -> None:
        self._connect: Callable[[], Generator[Frame, None, None]]
        self.recording = source if isinstance(source, Recording) else None
        if isinstance(source, Recording):
            self.name, self._connect = source.name, partial(self._replay, source)
        elif source.startswith(GSTREAMER_PREFIXES):
            from sightcheck.runtime.frames.gstreamer import Pipeline

            pipeline = Pipeline(source)
            self.name, self._connect = pipeline.name, partial(self._pull, pipeline)
        elif "://" in source:
            from sightcheck.runtime.frames.network_camera import NetworkCamera  # PyAV is slow to load

            parts = parse_url(source, *SCHEMES)
            self.name, self._connect = public_name(parts), partial(self._receive, NetworkCamera(parts))
        else:
            self.name, self._connect = source, partial(self._capture, source)
        self.dropped = 0
        """Frames that a newer one replaced before they were taken."""
        self.pace = 1 / self.recording.rate if self.recording else None
        self.health: CameraWatch | None = None
        """The watch that is shown every frame, the dropped ones too."""
        self.limit = RateLimit(None)
        """The frames that it leaves out do not count as dropped."""
        self._advice = "the stream has ended"
        self._numbers = count()
        self._newest, self._most = deque[Frame](), 1
        self._arrived = threading.Condition()
        self._closed = threading.Event()
        self._hung: list[threading.Thread] = []
        self._replaced: float | None = None
        """When a hung thread was replaced, unless a frame has come since."""

    def __enter__(self) -> "LiveSource":
        self._start_thread()
        return self

    def __exit__(self, *_: object) -> None:
        self._closed.set()
        # A stalled read cannot be interrupted. The thread then releases the camera once the read times out.
        self._thread.join(CLOSE_SECONDS)

    def next_frame(self, timeout: float) -> Frame | None:
        """The newest frame not yet taken, or None if none arrives in `timeout` seconds."""
        return self.take(1)[0] if self.wait(timeout) else None

    def wait(self, timeout: float) -> bool:
        """Whether there is a frame to take, or one arrives in `timeout` seconds."""
        with self._arrived:
            return bool(self._arrived.wait_for(lambda: self._newest, timeout))

    def take(self, most: int) -> list[Frame]:
        """The newest frames not yet taken, in their order."""
        with self._arrived:
            self._most = most
            self._drop_old_frames()
            frames = list(self._newest)
            self._newest.clear()
        return frames

    def is_stuck(self) -> bool:
        """For a reader that got no frame. It replaces a hung thread, and says whether only a restart can still help.

        A thread cannot be killed, and may keep its camera from being opened again.
        """
        now, patience = time.monotonic(), HUNG_SECONDS + (self.pace or 0)
        self._hung = [thread for thread in self._hung if thread.is_alive()]
        if now - self._heard > patience:
            if len(self._hung) == MOST_HUNG_THREADS:
                return True
            log.warning("Reading %s has hung. Connecting again.", self.name)
            self._hung.append(self._thread)
            self._replaced = self._replaced or now
            self._start_thread()
        return bool(self._hung and self._replaced and now - self._replaced > patience)

    def watch(self, seconds: float) -> Generator[Frame, None, None]:
        """Enter the source, and yield its newest frame each time for a while."""
        with self:
            end = time.monotonic() + seconds
            while (left := end - time.monotonic()) > 0 and (frame := self.next_frame(left)):
                yield frame

    def _start_thread(self) -> None:
        self._heard = time.monotonic()
        self._thread = threading.Thread(target=self._drain, name="sightcheck-source", daemon=True)
        self._thread.start()

    def _carry_on(self) -> bool:
        """The thread's sign of life. One that was given up for hung has no more to do."""
        if self._closed.is_set() or threading.current_thread() is not self._thread:
            return False
        self._heard = time.monotonic()
        return True

    def _drain(self) -> None:
        lost, backoff = False, Backoff(LONGEST_RETRY_SECONDS, FIRST_RETRY_SECONDS)
        while not pause(backoff.pause() if lost else 0, self._closed) and self._carry_on():
            advice = ""
            try:
                with closing(self._connect()) as frames:
                    for frame in frames:
                        if not self._carry_on():
                            return
                        if lost:
                            log.info("Frames from %s have resumed.", self.name)
                        lost, backoff.failures, self._replaced = False, 0, None
                        self._keep(frame)
            except Unreadable as cause:
                advice = f"it {cause}"
            except SightcheckError as error:
                advice = str(error).rstrip(".")
            except (cv2.error, MemoryError) as error:
                advice = "there is not enough memory to decode them" if lacks_memory(error) else ""
            if not lost and not self._closed.is_set():
                log.warning("No frames from %s: %s. Retrying.", self.name, advice or self._advice)
            lost = True
            with self._arrived:
                self._arrived.notify()  # a reader whose time-out a clock has stretched: see `pause`

    def _keep(self, frame: Frame) -> None:
        if self.health and isinstance(frame.image, np.ndarray | VideoPicture):
            self.health.add(frame.image, frame.time, frame.predicted)
        if not self.limit.admits(frame.time):
            return
        with self._arrived:
            self._newest.append(frame)
            self._drop_old_frames()
            self._arrived.notify()

    def _drop_old_frames(self) -> None:
        frames = self._newest
        while len(frames) > self._most or (frames and frames[0].time < frames[-1].time - BACKLOG_SECONDS):
            frames.popleft()
            self.dropped += 1

    def _capture(self, camera: str) -> Generator[Frame, None, None]:
        """The frames of a camera on this machine. A few damaged ones do not end them."""
        capture = _open_camera(camera)
        try:
            failures, last_seen = 0, time.monotonic()
            while failures <= FAILED_READS_ALLOWED and time.monotonic() - last_seen < TIMEOUT_SECONDS:
                succeeded, image = capture.read()
                if succeeded:
                    failures, last_seen = 0, time.monotonic()
                    yield Frame(np.asarray(image, np.uint8), last_seen, str(next(self._numbers)))
                else:
                    failures += 1
        finally:
            capture.release()
        self._advice = "check that it is there, and that no other program has it"

    def _receive(self, camera: "NetworkCamera") -> Generator[Frame, None, None]:
        snapshot_seconds = min(self.limit.period or SNAPSHOT_SECONDS, SNAPSHOT_SECONDS)
        with closing(camera.pictures(TIMEOUT_SECONDS, snapshot_seconds, self._closed)) as pictures:
            for picture, predicted in pictures:
                yield Frame(picture, time.monotonic(), str(next(self._numbers)), predicted=predicted)

    def _pull(self, pipeline: "Pipeline") -> Generator[Frame, None, None]:
        with closing(pipeline.images(TIMEOUT_SECONDS)) as images:
            for image in images:
                yield Frame(image, time.monotonic(), str(next(self._numbers)), predicted=pipeline.may_decode)
        self._advice = pipeline.problem or "the stream has ended or stalled"

    def _replay(self, recording: Recording) -> Generator[Frame, None, None]:
        due, has_frames = -math.inf, True
        while has_frames:
            has_frames, last_time = False, None
            for frame in recording:
                has_frames = True
                image = decode(frame.image) if isinstance(frame.image, Path) else frame.image
                # After a hold-up, go on at the usual pace instead of catching up in a burst.
                due = max(due + (1 / recording.rate if last_time is None else frame.time - last_time), time.monotonic())
                pause(due - time.monotonic(), self._closed)
                last_time = frame.time
                yield replace(frame, image=image, time=time.monotonic())


def _open_camera(camera: str) -> cv2.VideoCapture:
    # OpenCV's V4L2 reads give up after 10 s, and take no other time-out.
    return cv2.VideoCapture(int(camera)) if camera.isdecimal() else cv2.VideoCapture(camera, cv2.CAP_V4L2)


def frames_of(source: Recording | LiveSource, seconds: float) -> Iterable[Frame]:
    """A camera is watched for `seconds`, from when its first frame is asked for."""
    if not 0 < seconds <= MAX_WATCH_SECONDS:
        raise SightcheckError(f"--seconds is {seconds}: give a number above 0, up to {MAX_WATCH_SECONDS}.")
    return source if isinstance(source, Recording) else source.watch(seconds)
