"""`--publish-results`: a camera's results, on the MQTT connection of its reports."""

import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from sightcheck.runtime.delivery.broadcast import Broadcast, Listener
from sightcheck.runtime.messages import protocol
from sightcheck.runtime.net.mqtt import MqttSession


class ResultRelay:
    def __init__(self, topic: str, listener: Listener, bell: socket.socket) -> None:
        self._topic, self.listener, self._bell = topic, listener, bell

    def relay(self, session: MqttSession, seconds: float) -> None:
        """Publishes each result as it comes, for so long or until the connection needs its turn.

        None is queued behind another, so a report finds the line nearly free.
        """
        end = time.monotonic() + seconds
        while (left := end - time.monotonic()) > 0:
            if not session.client.want_write() and (result := self.listener.take()):
                session.client.publish(self._topic, result)
            elif session.needs_turn(left, self._bell):
                return
            else:
                with suppress(BlockingIOError):
                    self._bell.recv(4096)


@contextmanager
def relaying(results: Broadcast, device: str) -> Iterator[ResultRelay]:
    bell, button = socket.socketpair()

    def ring() -> None:
        with suppress(BlockingIOError):  # it is ringing already
            button.send(b"!")

    with bell, button:
        bell.setblocking(False)
        button.setblocking(False)
        with results.listen(ring) as listener:
            yield ResultRelay(protocol.topic(device, "result"), listener, bell)
