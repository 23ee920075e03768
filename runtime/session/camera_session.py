"""One camera on a loaded model: what its frame loop shares with the threads that report and serve."""

import math
import threading
import time
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from sightcheck.runtime.backends.base import Backend
from sightcheck.runtime.backends.batch import Batch
from sightcheck.runtime.backends.camera_batch import CameraBatch
from sightcheck.runtime.backends.scheduler import Scheduler
from sightcheck.runtime.frames.idle.background import Background
from sightcheck.runtime.frames.idle.trigger import Trigger
from sightcheck.runtime.frames.images import Image
from sightcheck.runtime.frames.posted_images import PostedImages
from sightcheck.runtime.frames.rate_limit import RateLimit
from sightcheck.runtime.frames.region import Region
from sightcheck.runtime.frames.stillness import Stillness
from sightcheck.runtime.messages.protocol import CAMERA_FAULTS
from sightcheck.runtime.messages.report import Camera
from sightcheck.runtime.oracle.monitored_stream import MonitoredStream
from sightcheck.runtime.session.loaded_model import LoadedModel
from sightcheck.runtime.stats.window_limits import WindowLimits
from sightcheck.runtime.tasks.frame_result import FrameResult

STUCK_SECONDS = 120.0
SILENT_SECONDS = 10.0


class CameraModel(NamedTuple):
    """A loaded model, with the parts of it that one camera has to itself."""

    loaded: LoadedModel
    stream: MonitoredStream
    background: Background | None
    batch: Batch

    @classmethod
    def new(cls, loaded: LoadedModel, limits: WindowLimits, camera: str, crop: Region | None = None) -> "CameraModel":
        background = loaded.new_background(camera, crop)
        return cls(loaded, loaded.new_stream(limits, background), background, Batch(loaded.backend, 1, background))

    def on(self, backend: Backend, scheduler: Scheduler | None, stillness: Stillness | None) -> "CameraModel":
        """With the same stream."""
        background = self.background
        batch = CameraBatch(scheduler, background, stillness) if scheduler else Batch(backend, 1, background)
        return self._replace(loaded=replace(self.loaded, backend=backend), batch=batch)


class CameraSession:
    """Whoever reads or changes the stream holds `lock`."""

    def __init__(self, model: CameraModel, source: str, trigger: Trigger | None = None) -> None:
        self.model, self.source, self.trigger, self.lock = model, source, trigger, threading.Lock()
        self.tags: Mapping[str, str] = {}
        """They are replaced as a whole, so reading them needs no lock."""
        self.clock_offset = 0.0
        """How far the frames' clock is ahead of the one that reports are asked for by."""
        self.crop: Region | None = None
        self.limit = RateLimit(None)
        self.posted: PostedImages | None = None
        """The source, if it takes its frames over HTTP."""
        self.source_is_stuck = False
        self.waits_for_files = False
        """A folder's next photo or the next post may take hours, and the camera is ready meanwhile."""
        self._last_turn, self._last_frame = time.monotonic(), -math.inf

    @property
    def stream(self) -> MonitoredStream:
        return self.model.stream

    def observe(self, source: str, batch: Batch, with_results: bool = True) -> list[FrameResult]:
        with self.lock:
            self.source = source
            results = self.stream.observe(batch, with_results)
        if batch.frames or batch.idle:
            self._last_frame = time.monotonic()
        return results

    def see(self, camera: Camera) -> None:
        with self.lock:
            self.stream.see(camera)

    def change_model(self, model: CameraModel) -> None:
        """Call it straight after a report, which holds the old model's last sums."""
        with self.lock:
            if model.stream is not self.stream:
                model.stream.succeed(self.stream)
            model.loaded.describe_backend(model.stream)
            self.model = model

    def accept_view(self) -> None:
        """What the camera shows from now on is its usual view. Every way of asking for that ends here."""
        with self.lock:
            self.stream.trouble.accept_view()

    def usual_view(self) -> Image | None:
        """A small picture of it, in the frame's proportions, once there is one."""
        with self.lock:
            return usual.picture() if (usual := self.stream.trouble.view.usual) else None

    def end_turn(self) -> None:
        self._last_turn = time.monotonic()

    def is_alive(self) -> bool:
        """False when a restart would help."""
        has_failed = self.source_is_stuck or self.model.loaded.backend.failure
        return not has_failed and time.monotonic() - self._last_turn < STUCK_SECONDS

    def is_ready(self) -> bool:
        """False while it is unable to infer."""
        if self.stream.input.camera_is(*CAMERA_FAULTS):
            return False
        return self.waits_for_files or time.monotonic() - self._last_frame < SILENT_SECONDS + self.limit.period
