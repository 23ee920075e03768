"""One camera, or one run of recordings, as a fleet sees it: its identity, its stream and when it reports."""

import math
import threading
import time
import uuid
from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

from sightcheck.runtime.backend import Backend
from sightcheck.runtime.batch import Batch
from sightcheck.runtime.frame_log import WriteFrames
from sightcheck.runtime.frozen import Expected
from sightcheck.runtime.idle.trigger import Trigger
from sightcheck.runtime.protocol import CAMERA_FAULTS, declare_pace
from sightcheck.runtime.report import Camera, DeviceReport, Refusal, Report, Tally
from sightcheck.runtime.results import FrameResult
from sightcheck.runtime.stream import Stream
from sightcheck.runtime.thermal import temperature

if TYPE_CHECKING:
    from sightcheck.runtime.idle.background import Background

ASSESS_SECONDS = 0.2
"""How often it looks for a change of status, which costs more than a frame's oracle."""
STUCK_SECONDS = 120.0
SILENT_SECONDS = 10.0


class Identity(NamedTuple):
    device: str
    site: str | None
    report_every: float
    max_silence: float | None


class Device:
    """The state that the frame loop and the REST threads share."""

    def __init__(self, stream: Stream, identity: Identity, source: str, backend: Backend | None = None) -> None:
        self.stream, self.lock = stream, threading.Lock()
        self.name, self._backend = identity.device, backend
        self.background: Background | None = None
        self.trigger: Trigger | None = None
        self.resumed_at: float | None = None
        """Where the frames' clock goes on, if an earlier run left a checkpoint."""
        self._identity = {"device": identity.device, "site": identity.site, "boot": uuid.uuid4().hex}
        self._report_every = identity.report_every
        self._pace = declare_pace(identity.report_every, identity.max_silence)
        self.outbox_dropped = self._dropped = 0
        self._tags: dict[str, str] = {}
        self._source = source
        self._sequence = 0
        self._refused: Refusal | None = None
        self._camera: Camera | None = None
        self._has_news = False
        self.now = self._due = self._assessed = -math.inf
        """These three are on the frames' clock."""
        self._last_turn = time.monotonic()
        self._last_frame = -math.inf
        self.source_is_stuck = False
        self.is_waiting = False
        """For a folder's next photo, which may take hours."""

    def observe(self, source: str, batch: Batch, write_frames: WriteFrames) -> list[FrameResult]:
        with self.lock:
            self._source = source
            results = self.stream.observe(batch)
        if results or batch.idle:
            self._last_frame = time.monotonic()
        write_frames(source, results)
        return results

    def see(self, camera: Camera) -> None:
        """Before each turn's frame. A camera that starts as it should is no news."""
        earlier = self._camera.status if self._camera else "starting"
        with self.lock:
            self._has_news |= camera.status != earlier and (earlier, camera.status) != ("starting", "live")
            self._camera = camera
            self.stream.see(camera)

    def expected(self) -> Expected:
        background = self.background
        return Expected(self.stream.frozen_frames, background.may_repeat if background else None)

    def change_model(self, stream: Stream, backend: Backend) -> None:
        """Call it straight after a report, which holds the old model's last sums."""
        with self.lock:
            stream.succeed(self.stream)
            self.stream, self._backend, self._has_news = stream, backend, True

    def set_refused(self, check: Refusal | None) -> None:
        if check != self._refused:
            self._refused, self._has_news = check, True

    def due_report(self, now: float, dropped: int) -> DeviceReport | None:
        """Called at each turn of the frame loop. Gives a report when it is time, or when the status has changed."""
        with self.lock:
            if self._due == -math.inf:
                self._due = now + self._report_every
            self.stream.dropped += dropped - self._dropped
            self._last_turn, self.now, self._dropped = time.monotonic(), now, dropped
            earlier = self.stream.last_status
            if now >= min(self._due, self._assessed + ASSESS_SECONDS):
                self._assessed = now
                self.stream.status(now)
            changed, self._has_news = self._has_news or self.stream.last_status != earlier, False
        if now >= self._due:
            self._due = now + self._report_every - (now - self._due) % self._report_every
        elif not changed:
            return None
        return self.next_report()

    def next_report(self) -> DeviceReport:
        with self.lock:
            self._sequence += 1
            return self._identified(self.stream.report(self.now))

    def status(self) -> DeviceReport:
        with self.lock:
            return self._identified(self.stream.peek(self.now))

    def _identified(self, report: Report) -> DeviceReport:
        latest = {"sequence": self._sequence, "source": self._source, "outbox_dropped": self.outbox_dropped}
        latest |= {"refused": self._refused, "camera": self._camera, "temperature": temperature()}
        return DeviceReport.model_validate(dict(report) | self._identity | self._pace | latest, by_name=True)

    def alive(self) -> bool:
        has_failed = self.source_is_stuck or (self._backend and self._backend.failure)
        return not has_failed and time.monotonic() - self._last_turn < STUCK_SECONDS

    def ready(self) -> bool:
        if self._camera and self._camera.status in CAMERA_FAULTS:
            return False
        return self.is_waiting or time.monotonic() - self._last_frame < SILENT_SECONDS

    def totals(self) -> Tally:
        with self.lock:
            return self.stream.totals_of_all_models()

    def tags(self) -> dict[str, str]:
        return self._tags

    def set_tags(self, tags: Mapping[str, str]) -> None:
        self._tags = dict(tags)
