"""A monitor's stream: its frames may have a clock of their own, and its reports tell of crops and the probe."""

import math
from collections import deque
from functools import cached_property
from typing import Any, cast

from sightcheck.runtime.report import ProbeStatus, Report
from sightcheck.runtime.span import Span
from sightcheck.runtime.status import Status
from sightcheck.runtime.stream import Stream

UNKNOWN = {"estimate": None, "low": None, "high": None}


class LoopStream(Stream):
    """Here `now` is the device's uptime."""

    clock_offset = 0.0
    """How far the frames' clock is ahead of that."""
    probe: ProbeStatus | None = None
    is_stalled = False
    """Its window is withheld, not emptied, since the user's loop may have paused on purpose."""

    @cached_property
    def crop_counts(self) -> deque[tuple[float, int]]:
        """Each recent frame's time and number of crops."""
        return deque(maxlen=self._span.frames)

    @property
    def _span(self) -> Span:
        return cast(Span, self._window.span)

    def set_probe(self, probe: ProbeStatus) -> None:
        if self.probe == "failed" and probe == "passed":
            self._window.empty()  # of the faulty engine's frames
        self.probe = probe

    def _camera_is(self, *statuses: str) -> bool:
        return self.is_stalled and "stalled" in statuses

    def _is_misled(self) -> bool:
        return self.probe == "failed"

    def status(self, now: float) -> Status:
        return super().status(now + self.clock_offset)

    def peek(self, now: float = -math.inf) -> Report:
        now += self.clock_offset
        report, changes = super().peek(now), dict[str, Any]()
        if counts := [count for time, count in self.crop_counts.copy() if time >= now - self._span.seconds]:
            changes["crops_per_frame"] = sum(counts) / len(counts)
        if self.probe:
            changes["probe"] = self.probe
        if self.probe == "failed":  # the oracle reads something else than it learnt from
            changes |= {"accuracy": report.accuracy.model_copy(update=UNKNOWN), "precision": {}, "rare": {}}
            changes["shift"] = report.shift.model_copy(update={"status": "shifted"})  # or it would pass for idle
            changes |= {"miou": report.miou.model_copy(update=UNKNOWN), "iou": {}} if report.miou else {}
        return report.model_copy(update=changes) if changes else report
