"""What is known of a stream's input without asking the model."""

import math
from collections import deque
from collections.abc import Container, Sequence

from sightcheck.kernels.pictures import FINGERPRINT
from sightcheck.runtime.backends.batch import Batch
from sightcheck.runtime.frames.freeze_watch import FreezeWatch
from sightcheck.runtime.frames.idle.count import IdleCount
from sightcheck.runtime.messages.protocol import CAMERA_FAULTS
from sightcheck.runtime.messages.report import Camera, ProbeStatus
from sightcheck.runtime.stats.window_limits import WindowLimits

WARM_UP_FRAMES, WARM_UP_SECONDS = 30, 30.0


class InputState:
    STORED = {
        "idle": "idle",
        "freeze": "freeze",
        "frames": "_frames",
        "first_time": "_first_time",
        "last_time": "_last_time",
    }

    def __init__(self, limits: WindowLimits | None, freeze: FreezeWatch) -> None:
        self._max_age = limits.seconds if limits else math.inf
        self.idle, self.freeze = IdleCount(self._max_age), freeze
        self.camera: Camera | None = None
        """How the source is doing, if it is live."""
        self.awaits_model = False
        """The model is still loading, and the camera's frames go unscored."""
        self.probe: ProbeStatus | None = None
        """What `Monitor.verify` found of the user's own engine."""
        self.crop_counts: deque[tuple[float, int]] = deque(maxlen=limits.frames if limits else 1)
        """Each recent frame's time and number of crops."""
        self.listed = math.inf
        """Up to when a followed folder is known to have had no further frame."""
        self._frames = 0
        """The frames scored since the window was last emptied."""
        self._first_time = self._last_time = 0.0

    def camera_is(self, *statuses: str) -> bool:
        return self.camera is not None and self.camera.status in statuses

    @property
    def is_starting(self) -> bool:
        return self.awaits_model or self.camera_is("starting")

    @property
    def has_no_picture(self) -> bool:
        """What the window holds then says nothing about the present."""
        return self.is_starting or self.camera_is(*CAMERA_FAULTS)

    @property
    def misleads(self) -> bool:
        """Frames are scored, but their scores say nothing of the model."""
        return self.camera_is("frozen") or self.probe == "failed"

    @property
    def is_young(self) -> bool:
        seconds = max(self._last_time, self.idle.last_time) - self._first_time
        return self._frames < WARM_UP_FRAMES and seconds < WARM_UP_SECONDS

    def add(self, batch: Batch, looks: Container[int]) -> Sequence[bool]:
        """Returns whether each scored frame is frozen. `looks` has the places in `batch.taken` of those to look at."""
        if frames := batch.frames:
            self._first_time = self._first_time if self._frames else frames[0].time
            self._frames, self._last_time = self._frames + len(frames), frames[-1].time
        self.idle.add(batch.idle)
        if self.camera:  # its own thread shows the freeze watch every frame, scored or not
            return [self.camera.status == "frozen"] * len(frames)
        freeze, idle, frozen = self.freeze, iter(batch.idle), []
        for place, (frame, is_readable, image, row) in enumerate(batch.taken):
            if is_readable:
                is_wanted = not frame.is_crop and (place in looks or freeze.is_key(frame.predicted))
                freeze.follow(image if is_wanted else None, frame.time, frame.predicted)
                if row is None:
                    freeze.count(next(idle).fingerprint, idle=True)
                else:
                    frozen.append(freeze.count(batch.outputs.image_stats.item(row, FINGERPRINT), frame.track))
        return frozen

    def empty(self) -> None:
        self.idle.empty()
        self._frames = 0

    def crops_per_frame(self, now: float) -> float | None:
        counts = [count for time, count in self.crop_counts.copy() if time >= now - self._max_age]
        return sum(counts) / len(counts) if counts else None
