"""The collector's side of MQTT: it gathers reports in batches, commits them, and only then acknowledges them."""

import logging
import threading
import time
import uuid

from pydantic_core import to_json
from sqlalchemy import Engine, select
from sqlalchemy.exc import DBAPIError

from sightcheck.fleet.arrivals import Arrival
from sightcheck.fleet.database import database_name, first_line
from sightcheck.fleet.options import CollectOptions
from sightcheck.fleet.pictures.requests import take_unsent
from sightcheck.fleet.schema import reports
from sightcheck.fleet.store import store
from sightcheck.runtime.common.clock import DAY
from sightcheck.runtime.common.threads import Backoff
from sightcheck.runtime.messages import protocol
from sightcheck.runtime.net.mqtt import Broker, MqttSession, Will

log = logging.getLogger(__name__)

REPORTS = "sightcheck/+/report"
FURTHER_CHANNELS = {"sample": "audit frames", "picture": "pictures", "reply": "replies to requests"}
REQUEST_SECONDS = 0.5
MAX_BATCH, MAX_BATCH_BYTES = 5000, 16 << 20
BATCH_SECONDS = 0.25
LULL_SECONDS = 0.02
"""A batch ends early at a lull this long, since a device with a backlog sends no more until it has an answer."""
PRUNE_ROWS, PRUNE_SECONDS = 2 * MAX_BATCH, 10.0
LONGEST_RETRY_SECONDS = 10.0


class Collector:
    def __init__(self, engine: Engine, options: CollectOptions) -> None:
        self._engine, self._broker, self._keep_seconds = engine, Broker(options), options.keep_days * DAY
        self._share = f"$share/{options.group}/" if options.group else ""
        self._batch: list[Arrival] = []
        self.broker_name = self._broker.name
        self.hearing = False
        """True while reports are being received and stored. Otherwise a device's silence means nothing."""

    def run(self, stop: threading.Event) -> None:
        name, will = f"sightcheck-collector-{uuid.uuid4().hex[:12]}", Will(protocol.HEARTBEAT_TOPIC, b"")
        while not stop.is_set():
            try:
                self._broker.stay_connected(name, will, lambda session: self._talk(session, stop), stop)
            except DBAPIError as error:
                # Off the broker, our heartbeat is gone: devices keep their reports, and other collectors take over.
                log.warning("The database %s fails (%s). Retrying.", database_name(self._engine), first_line(error))
                self._await_database(stop)

    def _talk(self, session: MqttSession, stop: threading.Event) -> None:
        session.subscribe(self._share + REPORTS)
        for channel, carries in FURTHER_CHANNELS.items():
            try:
                session.subscribe(f"{self._share}sightcheck/+/{channel}")
            except ConnectionRefusedError as refusal:
                log.warning("The MQTT broker %s %s. No %s will arrive.", self._broker.name, refusal, carries)
        next_beat = next_prune = next_requests = time.monotonic()
        try:
            while not stop.is_set():
                if time.monotonic() >= next_beat:
                    session.client.publish(protocol.HEARTBEAT_TOPIC, b"alive", retain=True)
                    next_beat, self.hearing = time.monotonic() + protocol.HEARTBEAT_SECONDS, True
                if (
                    time.monotonic() >= next_prune
                    and prune(self._engine, time.time() - self._keep_seconds) < PRUNE_ROWS
                ):
                    next_prune = time.monotonic() + PRUNE_SECONDS
                if time.monotonic() >= next_requests:
                    next_requests = time.monotonic() + REQUEST_SECONDS
                    for device, request in take_unsent(self._engine, time.time()):
                        session.client.publish(protocol.topic(device, "request"), request.model_dump_json())
                self._gather(session)
                if self._batch:
                    acknowledgements, self._batch = store(self._engine, self._batch), []
                    for topic, acknowledgement in acknowledgements.items():
                        session.client.publish(topic.rpartition("/")[0] + "/ack", to_json(acknowledgement))
        finally:
            self.hearing = False

    def _gather(self, session: MqttSession) -> None:
        end, size = time.monotonic() + BATCH_SECONDS, 0
        while (now := time.monotonic()) < end and len(self._batch) < MAX_BATCH and size < MAX_BATCH_BYTES:
            messages = session.receive(LULL_SECONDS if self._batch else BATCH_SECONDS)
            for message in messages:
                self._batch.append(Arrival(message.topic, bytes(message.payload), time.time()))
                size += len(message.payload)
            if not messages and time.monotonic() - now >= LULL_SECONDS:
                return

    def _await_database(self, stop: threading.Event) -> None:
        backoff = Backoff(LONGEST_RETRY_SECONDS)
        while not stop.wait(backoff.pause()):
            try:
                store(self._engine, self._batch)
            except DBAPIError:
                continue
            self._batch = []
            log.info("The database works again.")
            return


def prune(engine: Engine, cutoff: float) -> int:
    """Delete some of the reports received before `cutoff`, and say how many. Their hourly sums stay."""
    oldest = select(reports.c.id, reports.c.received).order_by(reports.c.id).limit(PRUNE_ROWS).subquery()
    with engine.begin() as connection:
        expired = select(oldest.c.id).where(oldest.c.received < cutoff)
        return connection.execute(reports.delete().where(reports.c.id.in_(expired))).rowcount
