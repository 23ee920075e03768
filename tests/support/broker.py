"""A real mosquitto on loopback, and a client that listens to it."""

import getpass
import queue
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion
from processes import PATIENCE_SECONDS, free_port, is_listening, running, wait_until
from programs import program


@contextmanager
def mosquitto(port: int | None = None, settings: str = "allow_anonymous true") -> Iterator[int]:
    """Yields the port, a free one unless given."""
    port = port or free_port()
    with tempfile.TemporaryDirectory() as folder:
        config = Path(folder, "mosquitto.conf")
        # Started by root, it would become another user, who cannot read the test's files.
        config.write_text(f"user {getpass.getuser()}\nlog_type error\nlistener {port} 127.0.0.1\n{settings}\n")
        with running(program("mosquitto"), "-c", config):
            wait_until(lambda: is_listening(port))
            yield port


@contextmanager
def subscriber(port: int, *topics: str) -> Iterator[Callable[[], MQTTMessage]]:
    """Yields, once subscribed, a function that waits for the next message. With no topics, it hears all ours."""
    messages: queue.Queue[MQTTMessage] = queue.Queue()
    subscribed = threading.Event()
    client = Client(CallbackAPIVersion.VERSION2)
    client.on_subscribe = lambda *_: subscribed.set()
    client.on_message = lambda _client, _data, message: messages.put(message)
    client.connect("127.0.0.1", port)
    client.subscribe([(topic, 1) for topic in topics or ["sightcheck/#"]])
    client.loop_start()
    try:
        assert subscribed.wait(PATIENCE_SECONDS)
        yield lambda: messages.get(timeout=PATIENCE_SECONDS)
    finally:
        client.disconnect()
