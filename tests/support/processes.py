"""Starting real servers on loopback, and waiting for things to happen."""

import socket
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

PATIENCE_SECONDS = 60.0
"""Only a test that fails waits it out. It leaves a slow machine the time to compile kernels."""

_reservations: list[socket.socket] = []


def free_port() -> int:
    """It refuses connections until a server takes it, and is given to nobody else while this process lives.

    Linux lets a server bind beside a socket that does not listen, but picks its port for no other use.
    """
    _reservations.append(reservation := socket.socket())
    reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    reservation.bind(("127.0.0.1", 0))
    return int(reservation.getsockname()[1])


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def wait_until(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.01)


@contextmanager
def running(*command: object) -> Iterator[subprocess.Popen[bytes]]:
    with subprocess.Popen(list(map(str, command)), stdin=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.kill()
