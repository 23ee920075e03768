"""A device's side of MQTT: it publishes each report once, and resends for as long as a collector listens."""

import logging
import math
import random
import socket
import threading
import time
from typing import NamedTuple, cast

from paho.mqtt.client import MQTTMessage, MQTTMessageInfo
from pydantic import ValidationError

from sightcheck.runtime.common.errors import WarnOnce
from sightcheck.runtime.delivery.home_assistant import HomeAssistant
from sightcheck.runtime.delivery.outbox import NO_COLLECTOR_ADVICE, Outbox
from sightcheck.runtime.delivery.outbox_file import Entry
from sightcheck.runtime.delivery.request_desk import RequestDesk
from sightcheck.runtime.delivery.resend import Resender
from sightcheck.runtime.delivery.result_relay import ResultRelay
from sightcheck.runtime.messages import protocol
from sightcheck.runtime.messages.audit_sample import Sample
from sightcheck.runtime.messages.pictures import PictureSet
from sightcheck.runtime.messages.report import DeviceReport
from sightcheck.runtime.net.mqtt import GOODBYE_SECONDS, Broker, MqttSession, Will
from sightcheck.runtime.net.sockets import hurry

log = logging.getLogger(__name__)

POLL_SECONDS = 0.05
FLUSH_SECONDS, PATIENT_FLUSH_SECONDS = 3.0, 15.0
LIVE_HEARTBEATS = 2.5


class Extras(NamedTuple):
    """What the connection carries beside reports."""

    samples: Outbox[Sample] | None = None
    pictures: Outbox[PictureSet] | None = None
    results: ResultRelay | None = None
    desk: RequestDesk | None = None
    home_assistant: HomeAssistant | None = None


class Uplink:
    """While entered, empties the outbox from a thread."""

    def __init__(
        self,
        broker: Broker,
        device: str,
        outbox: Outbox[DeviceReport],
        extras: Extras | None = None,
        patient: bool = False,
    ) -> None:
        self._broker, self._outbox, self._patient, self._extras = broker, outbox, patient, extras or Extras()
        self._image_resenders = {
            protocol.topic(device, channel): Resender(images, time.monotonic(), max_window=1)
            for channel, images in (("picture", self._extras.pictures), ("sample", self._extras.samples))
            if images
        }
        """Images leave one at a time, only while a collector listens and no report waits."""
        self._report_topic, self._ack_topic = protocol.topic(device, "report"), protocol.topic(device, "ack")
        self._will = Will(protocol.topic(device, "online"), b"offline")
        self._finishing, self._stop = threading.Event(), threading.Event()
        self._unconfirmed: Entry | None = None
        self._heard, self._warn = -math.inf, WarnOnce(log)
        self._resender: Resender | None = None
        """There is one while a collector is live."""
        # With a fixed id a new connection replaces a dead one, whose will could otherwise follow our "online".
        arguments = f"sightcheck-{protocol.topic_name(device)}", self._will, self._talk, self._stop
        self._thread = threading.Thread(target=broker.stay_connected, args=arguments, name="mqtt", daemon=True)

    def __enter__(self) -> "Uplink":
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._outbox.finish()
        self._finishing.set()
        self._thread.join(PATIENT_FLUSH_SECONDS if self._patient else FLUSH_SECONDS)
        self._stop.set()
        self._thread.join(GOODBYE_SECONDS)  # an attempt to connect may hang for longer
        unsent = self._resender or self._unconfirmed or self._outbox.unpublished
        if unsent and (waiting := self._outbox.waiting()):
            log.warning("Reports that wait in the outbox for a collector at %s: %d.", self._broker.name, waiting)
        if self._extras.samples and (waiting := self._extras.samples.waiting()):
            log.warning("Audit frames that wait for a collector, and for this device's next run: %d.", waiting)

    def _talk(self, session: MqttSession) -> None:
        self._heard, self._resender, sending = -math.inf, None, None
        self._listen(session)
        # The broker answers in order, so a retained heartbeat is here before the first report leaves.
        session.retain(self._will.topic, b"online")
        if results := self._extras.results:
            hurry(cast(socket.socket, session.client.socket()))
        while not self._stop.is_set():
            finishing = self._finishing.is_set()
            if results:
                results.relay(session, POLL_SECONDS)
            for message in session.receive(0 if results else POLL_SECONDS):
                self._hear(message)
            for speaker in self._extras.desk, self._extras.home_assistant:
                if speaker:
                    speaker.publish(session)
            if time.monotonic() - self._heard > LIVE_HEARTBEATS * protocol.HEARTBEAT_SECONDS:
                self._resender = None
            if self._resender:
                self._unconfirmed = sending = None
                busy = self._resender.send(session, self._report_topic)
                for topic, resender in () if busy else self._image_resenders.items():
                    busy |= resender.send(session, topic)
            else:
                busy = bool(sending := self._publish_once(session, sending))
                if self._outbox.size > 1:
                    text = "No collector listens at %s, so reports also pile up in %s. %s."
                    self._warn(text, self._broker.name, self._outbox.path, NO_COLLECTOR_ADVICE)
            if finishing and not busy and not (results and results.listener.is_behind):
                self._stop.set()

    def _listen(self, session: MqttSession) -> None:
        wanted = {"No collector will be heard": [self._ack_topic, protocol.HEARTBEAT_TOPIC]}
        wanted["The dashboard cannot ask this camera for anything"] = (
            [desk.topic] if (desk := self._extras.desk) else []
        )
        for consequence, topics in wanted.items():
            try:
                for topic in topics:
                    session.subscribe(topic)
            except ConnectionRefusedError as refusal:  # a login that may only publish still serves plain subscribers
                log.warning("The MQTT broker %s %s. %s.", self._broker.name, refusal, consequence)
                return

    def _hear(self, message: MQTTMessage) -> None:
        now = time.monotonic()
        if (desk := self._extras.desk) and message.topic == desk.topic:
            desk.hear(message)
            return
        if not message.payload:  # a collector's will
            self._heard = -math.inf
            return
        # A collector that returns wakes the whole fleet at once.
        wakes_all = message.topic == protocol.HEARTBEAT_TOPIC and not message.retain
        self._resender = self._resender or Resender(self._outbox, now + wakes_all * random.random())
        self._heard = now
        if message.topic == self._ack_topic:
            try:
                acknowledgement = protocol.ACKNOWLEDGEMENT.validate_json(message.payload)
            except ValidationError:
                return
            for resender in *self._image_resenders.values(), self._resender:
                resender.settle(acknowledgement)

    def _publish_once(self, session: MqttSession, sending: MQTTMessageInfo | None) -> MQTTMessageInfo | None:
        """For plain subscribers: in order, and one at a time, so that a lost connection skips none."""
        if sending:
            if sending.rc or not sending.is_published():
                return sending
            self._unconfirmed = None
        if not self._unconfirmed and self._outbox.unpublished:
            self._unconfirmed = self._outbox.unpublished.popleft()
        entry = self._unconfirmed
        return session.client.publish(self._report_topic, entry.payload, qos=1) if entry else None
