"""A camera as a fleet hears of it: who it is, and when it reports."""

import math
import uuid
from typing import Any

from sightcheck.runtime.delivery.broadcast import Broadcast
from sightcheck.runtime.delivery.options import ReportOptions
from sightcheck.runtime.messages.protocol import CAMERA_FAULTS
from sightcheck.runtime.messages.report import DeviceReport, Refusal, Tally, Trouble
from sightcheck.runtime.session.camera_session import CameraSession
from sightcheck.runtime.session.thermal import temperature

ASSESS_SECONDS = 0.2
"""How often a reporter looks for a change of status, which costs more than a frame's oracle."""


class Reporter:
    def __init__(self, session: CameraSession, options: ReportOptions, audit_budget: int = 0) -> None:
        self.session, self.name, self._report_every = session, options.name, options.report_every
        self._identity: dict[str, Any] = {
            "device": self.name,
            "site": options.site,
            "audit_budget": audit_budget,
            "boot": uuid.uuid4().hex,
        } | options.pace
        self.results = Broadcast(self.name)
        self.outbox_dropped = self._sequence = 0
        self.refused: Refusal | None = None
        self.now = self._due = self._assessed = -math.inf
        """The time of the last turn. Like the next report's and the last assessment's, it is on the caller's clock."""
        self._told = self._circumstances()
        self.told_trouble: Trouble | None = None
        """That of the last report, which an earlier run may have sent."""

    def due_report(self, now: float) -> DeviceReport | None:
        """Called at each turn of the frame loop. Gives a report when it is time, or when there is news."""
        self.session.end_turn()
        with self.session.lock:
            self.now, stream = now, self.session.stream
            if stream.input.awaits_model and not self._tells_of_dead_camera():
                return None  # a device whose model never starts must fall silent, and not be warming for good
            if self._due == -math.inf:
                self._due = now + self._report_every
            status, told, self._told = stream.assessor.last_status, self._told, self._circumstances()
            if is_assessed := now >= min(self._due, self._assessed + ASSESS_SECONDS):
                self._assessed = now
                stream.update(now + self.session.clock_offset)
            has_news = (status, told) != (stream.assessor.last_status, self._told)
            has_news |= is_assessed and stream.trouble.worst != self.told_trouble
        if now >= self._due:
            self._due = now + self._report_every - (now - self._due) % self._report_every
        elif not has_news:
            return None
        return self.next_report()

    def next_report(self) -> DeviceReport:
        with self.session.lock:
            self._sequence += 1
            report = self._identified(self.session.stream.close_stretch(self.now + self.session.clock_offset))
            self.told_trouble = report.trouble
        return report

    def status(self) -> DeviceReport:
        """A report that is not sent, and changes nothing that follows."""
        with self.session.lock:
            return self._identified(self.session.stream.report_fields(self.now + self.session.clock_offset))

    def totals(self) -> Tally:
        with self.session.lock:
            return self.session.stream.counters.of_all_models()

    def _tells_of_dead_camera(self) -> bool:
        """It is dead, or the fleet has yet to hear that it is back."""
        was_dead = self.told_trouble is not None and self.told_trouble.kind == "camera"
        return was_dead or self.session.stream.input.camera_is(*CAMERA_FAULTS)

    def _circumstances(self) -> tuple[object, ...]:
        """What is news when it changes, beside the status. A camera that starts as it should is none."""
        stream = self.session.stream
        camera = stream.input.camera and stream.input.camera.status
        return stream.bundle.manifest.model, self.refused, None if camera in ("starting", "live") else camera

    def _identified(self, fields: dict[str, Any]) -> DeviceReport:
        return DeviceReport(
            **fields | self._identity,
            sequence=self._sequence,
            source=self.session.source,
            outbox_dropped=self.outbox_dropped,
            refused=self.refused,
            camera=self.session.stream.input.camera,
            view_id=self.session.stream.trouble.view_id,
            candidate=self.session.stream.candidate.read(),
            temperature=temperature(),
        )
