"""Settings of a TCP socket that carries results."""

import socket

MAX_UNSENT_BYTES = 16_384


def hurry(line: socket.socket) -> None:
    """Small messages leave at once, not 40 ms later, and the system piles up no megabytes for a slow reader.

    A listening socket passes both on to its connections.
    """
    line.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    if hasattr(socket, "TCP_NOTSENT_LOWAT"):
        line.setsockopt(socket.IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT, MAX_UNSENT_BYTES)
