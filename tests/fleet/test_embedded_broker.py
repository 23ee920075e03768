import socket
from contextlib import ExitStack

from processes import PATIENCE_SECONDS, free_port

from sightcheck.fleet.embedded_broker import embedded_broker

ACCEPTED, SUBSCRIBED, RETAINED = b"\x20\x02\x00\x00", b"\x90\x03\x00\x01\x00", b"\x31\x04\x00\x01tx"


def connect(name):
    return b"\x10\x0e\x00\x04MQTT\x04\x02\x00\x3c\x00\x02" + name


def subscribe(topic):
    return b"\x82" + bytes([5 + len(topic), 0, 1, 0, len(topic)]) + topic + b"\x00"


def test_no_client_is_dropped_when_many_join_and_subscribe_at_once():
    with embedded_broker(port := free_port()), ExitStack() as stack:

        def join(packets):
            client = stack.enter_context(socket.create_connection(("127.0.0.1", port), timeout=PATIENCE_SECONDS))
            client.sendall(packets)
            return client

        first = join(connect(b"aa") + RETAINED + subscribe(b"t"))
        assert first.recv(4) == ACCEPTED
        first.recv(5)
        for client in [join(connect(b"%02d" % n) + subscribe(b"%02d" % n)) for n in range(60)]:
            answers = b""
            while SUBSCRIBED not in answers and (more := client.recv(64)):
                answers += more
            assert SUBSCRIBED in answers
