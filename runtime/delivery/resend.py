"""Which of the outbox's reports to send to a collector, and when: newest first, in rounds that grow as they succeed."""

import logging
import time
from typing import Any

from sightcheck.runtime.common.threads import Backoff
from sightcheck.runtime.delivery.outbox import Outbox
from sightcheck.runtime.delivery.outbox_file import Entry
from sightcheck.runtime.messages.protocol import Acknowledgement, covers, stamp
from sightcheck.runtime.net.mqtt import MqttSession

log = logging.getLogger(__name__)

MAX_WINDOW = 200
"""A fifth of what a default mosquitto queues for a subscriber."""
ACK_SECONDS = 10.0
LONGEST_PAUSE_SECONDS = 300.0
FAILURES_TO_WARN = 3


class Resender:
    def __init__(self, outbox: Outbox[Any], start: float, max_window: int = MAX_WINDOW) -> None:
        self._outbox, self._max_window = outbox, max_window
        self._backoff = Backoff(LONGEST_PAUSE_SECONDS)
        self._window = 1
        self._resume = self._deadline = start
        self._in_flight: list[Entry] = []
        self._round: list[Entry] = []
        """Those in flight that are being sent again."""
        self._has_current = False
        self._cursor: int | None = None
        """Rounds move on past a report that failed, so that one that never arrives holds up no other."""
        self._failures = 0
        """Rounds in a row that have timed out."""

    def send(self, session: MqttSession, topic: str) -> bool:
        """Publishes what is due. True while the outbox holds any that are unacknowledged."""
        failures = self._failures
        for entry in self.due(time.monotonic()):
            session.client.publish(topic, stamp(entry.payload, self._outbox.wait_of(entry)), qos=1)
        if failures < FAILURES_TO_WARN == self._failures:
            log.warning("The collector acknowledges nothing on %s: check that this login may write there.", topic)
        return self._outbox.waiting() > 0

    def settle(self, acknowledgement: Acknowledgement) -> None:
        """A disk too full to delete from must slow the rounds, or they would repeat at full speed."""
        if self._outbox.acknowledge(acknowledgement):
            self.acknowledged(acknowledgement, time.monotonic())

    def due(self, now: float) -> list[Entry]:
        if self._in_flight and now > self._deadline:
            self._fail(now)
        unpublished = self._outbox.unpublished
        # The newest report never waits for a round or a pause. Any before it are in the outbox.
        due = [unpublished.popleft() for _ in range(len(unpublished))][-1:]
        self._has_current |= bool(due)
        if not due and not self._in_flight and now >= self._resume:
            due = self._outbox.newest(self._window, self._cursor)
            if unpublished:  # one was committed while we waited for the disk, and would go out twice
                return []
            self._cursor, self._round = due[-1].made if due else None, due
        if not self._in_flight:
            self._deadline = now + ACK_SECONDS
        self._in_flight += due
        return due

    def acknowledged(self, acknowledgement: Acknowledgement, now: float) -> None:
        left = [entry for entry in self._in_flight if not covers(acknowledgement, entry.boot, entry.sequence)]
        if len(left) == len(self._in_flight):
            return
        self._in_flight, self._failures = left, 0
        # A slow link is not a lost round. Answers to new reports say nothing of it, and may come for ever.
        if any(covers(acknowledgement, entry.boot, entry.sequence) for entry in self._round):
            self._deadline = now + ACK_SECONDS
        if not left:
            if self._round:
                self._window, self._backoff.failures = min(2 * self._window, self._max_window), 0
            self._round, self._has_current = [], False

    def _fail(self, now: float) -> None:
        self._window, self._resume = max(1, self._window // 4), now + self._backoff.pause()
        if self._has_current:
            self._cursor = None
        self._in_flight, self._round, self._has_current = [], [], False
        self._failures += 1
