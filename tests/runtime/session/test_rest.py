import json
import signal
import socket
from contextlib import closing
from http.client import HTTPConnection
from types import SimpleNamespace

import pytest
from http_client import ask
from processes import PATIENCE_SECONDS, is_listening
from reports import device_report

from sightcheck.runtime.common.errors import SightcheckError
from sightcheck.runtime.messages.report import Tally
from sightcheck.runtime.net.http_server import MAX_BODY_BYTES
from sightcheck.runtime.net.options import ServerOptions
from sightcheck.runtime.session.options import MAX_TAG_NAME, MAX_TAG_VALUE, MAX_TAGS
from sightcheck.runtime.session.rest_api import serve


class Gate:
    name, results = "gate-3", SimpleNamespace(lost=0)

    def __init__(self):
        self.is_alive = self.is_ready = True
        probes = {"is_alive": lambda: self.is_alive, "is_ready": lambda: self.is_ready}
        self.session = SimpleNamespace(tags={"zone": "north"}, **probes)

    def status(self):
        return device_report()

    def totals(self):
        return Tally(frames=1000, expected_right=700.5, unreadable=3, dropped=4)


@pytest.fixture
def gate():
    return Gate()


@pytest.fixture
def port(gate):
    with serve([gate], ServerOptions(port=0)) as port:
        yield port


def test_status_and_metrics_describe_the_device(port):
    status = json.loads(ask(port, "/status")[1])
    assert (status["schema"], status["device"], status["miou"]) == (1, "gate-3", None)
    assert "sightcheck_frames_total 1000.0\n" in ask(port, "/metrics")[1]
    assert [ask(port, path)[0] for path in ["/docs", "/redoc"]] == [404, 404]


def test_each_probe_follows_its_own_state(gate, port):
    for gate.is_alive, gate.is_ready, codes in [(True, False, [200, 503]), (False, True, [503, 200])]:
        assert [ask(port, path)[0] for path in ["/livez", "/readyz"]] == codes


def test_tags_are_replaced(gate, port):
    largest = {str(index).rjust(MAX_TAG_NAME, "n"): "v" * MAX_TAG_VALUE for index in range(MAX_TAGS)}
    for tags in [{"shift": "früh"}, largest, {}]:
        assert ask(port, "/tags", json.dumps(tags))[0] == 200
        assert gate.session.tags == json.loads(ask(port, "/tags")[1]) == tags


def test_bad_tags_change_nothing(gate, port):
    wrong = [["zone"], {"zone": 1}, {"zone": None}, {"": "a"}, {"zone": "\ud800"}]
    too_big = [
        {"n" * (MAX_TAG_NAME + 1): ""},
        {"zone": "v" * (MAX_TAG_VALUE + 1)},
        dict.fromkeys(range(MAX_TAGS + 1), ""),
    ]
    for body in [b"", b"\xff", b"[" * 5000, *map(json.dumps, wrong + too_big)]:
        assert ask(port, "/tags", body)[0] == 422
    assert gate.session.tags == {"zone": "north"}


def test_a_large_body_is_refused_before_it_ends(port):
    assert ask(port, "/tags", b"", {"Content-Length": str(10**9)})[0] == 413
    with closing(HTTPConnection("127.0.0.1", port, timeout=PATIENCE_SECONDS)) as connection:
        chunk = b"%x\r\n%s\r\n" % (MAX_BODY_BYTES + 1, b" " * (MAX_BODY_BYTES + 1))
        connection.request("PUT", "/tags", chunk, {"Transfer-Encoding": "chunked"})
        assert connection.getresponse().status == 413


def test_loopback_refuses_foreign_host_names(port):
    hosts = ["localhost", "[::1]", "page.example", "localhost.page.example"]
    assert [ask(port, "/status", headers={"Host": f"{host}:{port}"})[0] for host in hosts] == [200, 200, 400, 400]


def test_a_token_guards_all_but_the_probes(gate):
    with serve([gate], ServerOptions(port=0, token="s3cret-of-16-chars")) as port:
        paths = ["/status", "/metrics", "/tags", "/livez", "/readyz"]
        assert [ask(port, path)[0] for path in paths] == [401, 401, 401, 200, 200]
        assert ask(port, "/tags", "{}")[0] == 401
        assert ask(port, "/tags", headers={"Authorization": "Bearer s3cret-of-16-chars"}) == (200, '{"zone":"north"}')


def test_an_unusable_port_names_the_option(gate, port):
    for unusable in [port, 70_000]:
        with pytest.raises(SightcheckError, match="--port"), serve([gate], ServerOptions(port=unusable)):
            pass


def test_serving_keeps_signal_handlers_and_stops_despite_a_stuck_client(gate):
    handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
    with socket.socket() as stuck, serve([gate], ServerOptions(port=0)) as port:
        stuck.connect(("127.0.0.1", port))
        stuck.sendall(b"PUT /tags HTTP/1.1\r\nHost: localhost\r\nContent-Length: 10\r\n\r\n{")
        assert ask(port, "/livez")[0] == 200
        assert [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)] == handlers
    assert not is_listening(port)
