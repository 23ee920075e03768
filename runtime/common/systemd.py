"""Tells systemd that a service is ready, that it is working and that it is stopping."""

import logging
import math
import os
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from sightcheck.runtime.common.errors import WarnOnce
from sightcheck.runtime.common.threads import in_background

log = logging.getLogger(__name__)

GLANCE_SECONDS = 0.1
PINGS_PER_TIMEOUT = 4
NEVER = -math.inf

Progress = Callable[[], float]
"""The monotonic time since which every part of the service has done some work, or NEVER."""


@contextmanager
def notifying(progress: Progress, stop: threading.Event) -> Iterator[None]:
    """The first progress is READY, and each ping needs more. Outside a `Type=notify` unit, it does nothing."""
    if not (address := os.environ.get("NOTIFY_SOCKET")):
        yield
        return
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
        channel.settimeout(1)
        manager = _Manager(channel, "\0" + address[1:] if address.startswith("@") else address)
        with in_background("systemd", partial(manager.follow, progress, stop)):
            yield


def _ping_seconds() -> float:
    timeout, process = os.environ.get("WATCHDOG_USEC", ""), str(os.getpid())
    if timeout.isdecimal() and int(timeout) and os.environ.get("WATCHDOG_PID", process) == process:
        return int(timeout) / 1e6 / PINGS_PER_TIMEOUT
    return math.inf


class _Manager:
    def __init__(self, channel: socket.socket, address: str) -> None:
        self._channel, self._address, self._warn = channel, address, WarnOnce(log)

    def follow(self, progress: Progress, stop: threading.Event, over: threading.Event) -> None:
        pace, told, due = _ping_seconds(), NEVER, NEVER
        while not (stop.is_set() or over.is_set()):
            is_due = time.monotonic() >= due and (done := progress()) > told
            if is_due and self._send("READY=1" if told == NEVER else "WATCHDOG=1"):
                told, due = done, time.monotonic() + pace
            time.sleep(min(GLANCE_SECONDS, pace))
        self._send("STOPPING=1")

    def _send(self, message: str) -> bool:
        try:
            self._channel.sendto(message.encode(), self._address)
        except OSError as error:
            self._warn("Cannot tell systemd %s (%s).", message, error)
            return False
        return True
