"""Staying connected to an MQTT broker, for devices and collectors alike. One thread does all the talking."""

import logging
import select
import socket
import ssl
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.reasoncodes import ReasonCode

from sightcheck.runtime.common.errors import SightcheckError, WarnOnce
from sightcheck.runtime.common.threads import Backoff, pause
from sightcheck.runtime.common.urls import parse_url, public_name
from sightcheck.runtime.net.options import BrokerOptions

log = logging.getLogger(__name__)

KEEPALIVE_SECONDS = 30
ANSWER_SECONDS = 20.0
GOODBYE_SECONDS = 1.0
LONGEST_RETRY_SECONDS = 30.0


class Will(NamedTuple):
    """What is retained on the topic once the connection ends, however it ends."""

    topic: str
    payload: bytes


class MqttSession:
    """One connection. Its methods raise ConnectionError once it is lost."""

    def __init__(self, client: Client) -> None:
        self.client = client
        self._messages: list[MQTTMessage] = []
        self._answers: list[ReasonCode] = []
        self._polled = time.monotonic()
        client.on_message = lambda _client, _data, message: self._messages.append(message)
        client.on_connect = lambda _client, _data, _flags, reason, _properties: self._answers.append(reason)
        client.on_subscribe = lambda _client, _data, _id, reasons, _properties: self._answers.append(reasons[0])

    def log_in(self) -> None:
        try:
            self._answer("the login")
        except ConnectionResetError:
            raise ConnectionError("hung up: check the port, and whether it needs mqtts:// or a certificate") from None

    def subscribe(self, topic: str) -> None:
        # Our own acknowledgements make up for losses, so the broker's would only cost time.
        self.client.subscribe(topic, qos=0)
        self._answer(f"the subscription to {topic}")

    def retain(self, topic: str, payload: bytes, patience: float = ANSWER_SECONDS) -> None:
        sent = self.client.publish(topic, payload, qos=1, retain=True)
        self._wait(lambda: not sent.rc and sent.is_published(), patience)

    def receive(self, seconds: float) -> list[MQTTMessage]:
        """Waits for one packet at most."""
        self._poll(0 if self._messages else seconds)
        messages, self._messages = self._messages, []
        return messages

    def needs_turn(self, seconds: float, other: socket.socket) -> bool:
        """Waits until `receive` has work to do, which gives True, or until the other socket can be read."""
        line = self.client.socket()
        if self._messages or not line or (isinstance(line, ssl.SSLSocket) and line.pending()):
            return True
        readable, writable, _ = select.select([line, other], [line] * self.client.want_write(), [], seconds)
        return line in readable + writable

    def _poll(self, seconds: float) -> None:
        # After a long pause, what waits in the socket would pass for fresh.
        paused, self._polled = time.monotonic() - self._polled > KEEPALIVE_SECONDS, time.monotonic()
        if paused or self.client.loop(seconds):
            raise ConnectionResetError("was lost")

    def _wait(self, done: Callable[[], object], patience: float) -> None:
        deadline = time.monotonic() + patience
        while not done():
            if time.monotonic() > deadline:
                raise ConnectionError("does not answer")
            self._poll(0.1)

    def _answer(self, request: str) -> None:
        try:
            self._wait(lambda: self._answers, ANSWER_SECONDS)
        finally:  # a refusal ends the connection too, and is the better explanation
            if self._answers and (reason := self._answers.pop()).is_failure:
                raise ConnectionRefusedError(f"refused {request} ({reason}): check the URL's user and password")


class Broker:
    def __init__(self, options: BrokerOptions) -> None:
        self._url = parse_url(options.mqtt or "", "mqtt")
        tls = options.mqtt_ca, options.mqtt_cert, options.mqtt_key
        self.name = public_name(self._url)
        if any(tls) and self._url.scheme == "mqtt":
            raise SightcheckError(f"{self.name} is not encrypted, so it uses no certificate: write mqtts://.")
        self._tls = _tls_context(*tls) if self._url.scheme == "mqtts" else None

    def stay_connected(self, name: str, will: Will, talk: Callable[[MqttSession], None], stop: threading.Event) -> None:
        """Call `talk` with one connection after another, until `stop` is set."""
        backoff, warn = Backoff(LONGEST_RETRY_SECONDS), WarnOnce(log)
        while not stop.is_set():
            try:
                session = self._connect(name, will)
                log.info("Connected to the MQTT broker %s.", self.name)
                warn.reset()
                try:
                    talk(session)
                finally:
                    with suppress(OSError):  # a clean disconnect discards the will
                        session.retain(*will, GOODBYE_SECONDS)
                        session.client.disconnect()
                    _close(session.client)
            except OSError as problem:
                if not stop.is_set():
                    warn("The MQTT broker %s %s. Retrying.", self.name, str(problem), about=str(problem))
                if isinstance(problem, ConnectionResetError):  # it did work
                    backoff.failures = 0
            pause(backoff.pause(), stop)

    def _connect(self, name: str, will: Will) -> MqttSession:
        # A client that paho reconnected would send its old messages again, with their old waiting times.
        client, url = Client(CallbackAPIVersion.VERSION2, client_id=name, reconnect_on_failure=False), self._url
        if url.username is not None:
            client.username_pw_set(unquote(url.username), url.password and unquote(url.password))
        if self._tls:
            client.tls_set_context(self._tls)
        client.will_set(*will, qos=1, retain=True)
        try:
            client.connect(str(url.hostname), url.port or (8883 if self._tls else 1883), KEEPALIVE_SECONDS)
        except OSError as error:
            raise ConnectionError(f"cannot be reached ({error})") from None
        session = MqttSession(client)
        try:
            session.log_in()
        except OSError:
            _close(client)
            raise
        return session


def _close(client: Client) -> None:
    # paho closes a pair of sockets of its own only as it is freed, which a cycle through these would put off for days.
    client.on_message = client.on_connect = client.on_subscribe = None
    if line := client.socket():
        line.close()


def _tls_context(ca: Path | None, cert: Path | None, key: Path | None) -> ssl.SSLContext:
    """From PEM files. Without `ca`, the system's authorities are trusted."""
    if key and not cert:
        raise SightcheckError("--mqtt-key has no certificate: give --mqtt-cert too.")
    try:
        context = ssl.create_default_context(cafile=ca)
        if cert:
            context.load_cert_chain(cert, key, password="")  # or OpenSSL would ask for one, and wait
    except OSError as error:
        files = ", ".join(str(file) for file in (ca, cert, key) if file)
        raise SightcheckError(f"Cannot load {files} ({error}): give PEM files, and a key with no passphrase.") from None
    return context
