"""One camera, or one run of recordings, as a fleet sees it: its identity, its stream and when it reports."""

import math
import threading
import time
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from sightcheck.runtime.backend import Backend
from sightcheck.runtime.batch import Batch
from sightcheck.runtime.bundle import Bundle
from sightcheck.runtime.delivery import Route
from sightcheck.runtime.frame_log import WriteFrames
from sightcheck.runtime.methods.choices import Choices
from sightcheck.runtime.overlays.options import Overlays
from sightcheck.runtime.protocol import declare_pace
from sightcheck.runtime.report import DeviceReport, Report, Tally
from sightcheck.runtime.results import FrameResult
from sightcheck.runtime.span import Span
from sightcheck.runtime.stream import Stream

if TYPE_CHECKING:
    from sightcheck.runtime.methods.selection import Selection

ASSESS_SECONDS = 0.2
"""How often it looks for a change of status, which costs more than a frame's oracle."""
STUCK_SECONDS = 120.0
SILENT_SECONDS = 10.0


@dataclass(frozen=True)
class Settings:
    device: str
    site: str | None
    host: str
    port: int | None
    token: str | None = field(repr=False)
    route: Route
    report_every: float
    max_silence: float | None
    span: Span
    floor: float | None
    loop: bool
    frames_file: Path | None
    choices: Choices = field(default_factory=Choices)
    camera_ids: Sequence[str] = ()
    overlays: Overlays = field(default_factory=Overlays)


class Device:
    """The state that the frame loop and the REST threads share."""

    def __init__(
        self, bundle: Bundle, backend: Backend, settings: Settings, source: str, selection: "Selection | None" = None
    ) -> None:
        self._stream = Stream(bundle, backend.name, settings.span, settings.floor, selection)
        self.name = settings.device
        self._identity = {"device": settings.device, "site": settings.site, "boot": uuid.uuid4().hex}
        self._report_every = settings.report_every
        self._pace = declare_pace(settings.report_every, settings.max_silence)
        self.outbox_dropped = 0
        self._lock = threading.Lock()
        self._tags: dict[str, str] = {}
        self._source = source
        self._sequence = 0
        self._now = self._due = self._assessed = -math.inf
        """These three are on the frames' clock."""
        self._last_turn = time.monotonic()
        self._last_frame = -math.inf

    def observe(self, source: str, batch: Batch, write_frames: WriteFrames) -> list[FrameResult]:
        with self._lock:
            self._source = source
            results = self._stream.observe(batch)
        if results:
            self._last_frame = time.monotonic()
        write_frames(source, results)
        return results

    def due_report(self, now: float, dropped: int) -> DeviceReport | None:
        """Called at each turn of the frame loop. Gives a report when it is time, or when the status has changed."""
        with self._lock:
            if self._due == -math.inf:
                self._due = now + self._report_every
            self._last_turn, self._now, self._stream.dropped = time.monotonic(), now, dropped
            earlier = self._stream.last_status
            if now >= min(self._due, self._assessed + ASSESS_SECONDS):
                self._assessed = now
                self._stream.status(now)
            changed = self._stream.last_status != earlier
        if now >= self._due:
            self._due = now + self._report_every - (now - self._due) % self._report_every
        elif not changed:
            return None
        return self.next_report()

    def next_report(self) -> DeviceReport:
        with self._lock:
            self._sequence += 1
            return self._identified(self._stream.report(self._now))

    def status(self) -> DeviceReport:
        with self._lock:
            return self._identified(self._stream.peek(self._now))

    def _identified(self, report: Report) -> DeviceReport:
        latest = {"sequence": self._sequence, "source": self._source, "outbox_dropped": self.outbox_dropped}
        return DeviceReport.model_validate(dict(report) | self._identity | self._pace | latest, by_name=True)

    def alive(self) -> bool:
        return time.monotonic() - self._last_turn < STUCK_SECONDS

    def ready(self) -> bool:
        return time.monotonic() - self._last_frame < SILENT_SECONDS

    def totals(self) -> Tally:
        with self._lock:
            return self._stream.totals()

    def tags(self) -> dict[str, str]:
        return self._tags

    def set_tags(self, tags: Mapping[str, str]) -> None:
        self._tags = dict(tags)
