"""Drawn frames leave one at a time, only while a collector listens and no report waits."""

import logging
import time

from sightcheck.runtime import protocol
from sightcheck.runtime.mqtt import Session
from sightcheck.runtime.outbox import Outbox
from sightcheck.runtime.resend import Resender
from sightcheck.runtime.sampling.sample import Sample

log = logging.getLogger(__name__)

FAILURES_TO_WARN = 3


class SampleLane:
    def __init__(self, device: str, outbox: Outbox[Sample]) -> None:
        self._topic, self._outbox = protocol.topic(device, "sample"), outbox
        self._resender = Resender(outbox, time.monotonic(), max_window=1)
        self.waiting = outbox.waiting

    def send(self, session: Session) -> bool:
        """True while any are unacknowledged."""
        failures = self._resender.failures
        for entry in self._resender.due(time.monotonic()):
            session.client.publish(self._topic, protocol.stamp(entry.payload, self._outbox.wait_of(entry)), qos=1)
        if failures < FAILURES_TO_WARN == self._resender.failures:
            log.warning("The collector acknowledges no audit frames: check that this login may write %s.", self._topic)
        return self.waiting() > 0

    def acknowledged(self, acknowledgement: protocol.Acknowledgement) -> None:
        if self._outbox.acknowledge(acknowledgement):
            self._resender.acknowledged(acknowledgement, time.monotonic())
