"""Publishing reports and the online state to an MQTT broker."""

import logging
import sys
import threading
from collections import deque
from urllib.parse import quote, unquote

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.reasoncodes import ReasonCode

from sightcheck.runtime.errors import SightcheckError
from sightcheck.runtime.report import DeviceReport
from sightcheck.runtime.urls import parse_url, public_name

log = logging.getLogger(__name__)

MAX_QUEUED = 1000
FLUSH_SECONDS = 3.0
GOODBYE_SECONDS = 1.0
KEEPALIVE_SECONDS = 30
LONGEST_RETRY_SECONDS = 30


class Publisher:
    """While entered, delivers reports in order from a thread, and reconnects for as long as it takes.

    The queue is our own because paho's, when full, refuses the newest message, even the online state.
    """

    def __init__(self, url: str, device: str) -> None:
        parts = parse_url(url, "mqtt")
        if not device:
            raise SightcheckError("The device has no name: give one with --id.")
        segment = quote(device, safe="")
        self._report_topic = f"sightcheck/{segment}/report"
        self._online_topic = f"sightcheck/{segment}/online"
        self._broker = public_name(parts)

        # paho holds its own locks during callbacks, so the client is never called with this one held.
        self._changed = threading.Condition()
        self._queue: deque[str] = deque(maxlen=MAX_QUEUED)
        self._acknowledged: deque[int] = deque(maxlen=100)  # an acknowledgement can come before `publish` returns
        self._connected = self._sending = self._overflowing = self._closed = False
        self._problem: str | None = None

        # With a fixed id a new connection replaces a dead one, whose will could otherwise follow our "online".
        self._client = client = Client(CallbackAPIVersion.VERSION2, client_id=f"sightcheck-{segment}")
        if parts.username is not None:
            client.username_pw_set(unquote(parts.username), parts.password and unquote(parts.password))
        if parts.scheme == "mqtts":
            client.tls_set()
        client.will_set(self._online_topic, "offline", qos=1, retain=True)
        client.reconnect_delay_set(max_delay=LONGEST_RETRY_SECONDS)
        client.on_connect = self._on_connect
        client.on_connect_fail = self._on_connect_fail
        client.on_disconnect = self._on_disconnect
        client.on_publish = self._on_publish
        port = parts.port or (8883 if parts.scheme == "mqtts" else 1883)
        client.connect_async(str(parts.hostname), port, KEEPALIVE_SECONDS)

    def __enter__(self) -> "Publisher":
        self._client.loop_start()
        threading.Thread(target=self._send_queued, name="sightcheck-mqtt", daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not self._queue and not self._sending, FLUSH_SECONDS)
            undelivered = len(self._queue) + self._sending
            self._closed = True
            self._changed.notify_all()
        if undelivered:
            log.warning("Reports not delivered to %s: %d.", self._broker, undelivered)
        if self._connected:
            # A clean disconnect discards the will.
            message = self._client.publish(self._online_topic, "offline", qos=1, retain=True)
            with self._changed:
                self._changed.wait_for(lambda: message.mid in self._acknowledged, GOODBYE_SECONDS)
        # This also ends paho's thread. `loop_stop` would wait for it, through any hanging attempt to connect.
        self._client.disconnect()

    def publish(self, report: DeviceReport) -> None:
        """Queue a report without waiting. A full queue loses its oldest."""
        payload = report.model_dump_json()
        with self._changed:
            full = len(self._queue) == self._queue.maxlen
            if full and not self._overflowing:
                log.warning("%d reports are waiting for %s: dropping the oldest.", len(self._queue), self._broker)
            self._overflowing = full
            self._queue.append(payload)
            self._changed.notify_all()

    def _send_queued(self) -> None:
        while (payload := self._take()) is not None:
            self._deliver(payload)

    def _take(self) -> str | None:
        with self._changed:
            self._changed.wait_for(lambda: self._closed or (self._connected and self._queue))
            self._sending = not self._closed
            return self._queue.popleft() if self._sending else None

    def _deliver(self, payload: str) -> None:
        # If the connection breaks first, paho keeps the message and sends it again on the next one.
        message = self._client.publish(self._report_topic, payload, qos=1)
        with self._changed:
            self._changed.wait_for(lambda: self._closed or message.mid in self._acknowledged)
            self._sending = False
            self._changed.notify_all()

    def _on_connect(
        self, client: Client, _data: object, _flags: object, reason: ReasonCode, _properties: object
    ) -> None:
        if self._closed:
            client.disconnect()
        elif reason.is_failure:
            self._warn_once(f"refused the login ({reason}): check the URL's user and password")
        else:
            log.info("Connected to the MQTT broker %s.", self._broker)
            self._problem = None
            client.publish(self._online_topic, "online", qos=1, retain=True)
            with self._changed:
                self._connected = True
                self._changed.notify_all()

    def _on_connect_fail(self, *_: object) -> None:
        # paho passes no cause, but calls this while it handles the exception.
        self._warn_once(f"cannot be reached ({sys.exc_info()[1]})")

    def _on_disconnect(self, *_: object) -> None:
        with self._changed:
            was_connected, self._connected = self._connected, False
        if was_connected:
            self._warn_once("was lost")
        elif self._problem is None:
            self._warn_once("hung up: check the port, and whether it needs mqtts://")

    def _on_publish(self, _client: Client, _data: object, message_id: int, *_: object) -> None:
        with self._changed:
            self._acknowledged.append(message_id)
            self._changed.notify_all()

    def _warn_once(self, problem: str) -> None:
        if problem != self._problem and not self._closed:
            log.warning("The MQTT broker %s %s. Retrying.", self._broker, problem)
        self._problem = problem
