"""Devices in each state, a served collector, and a receiver of webhooks."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from arrivals import arrival

from sightcheck.fleet.dashboard.app import collector_app
from sightcheck.runtime.net.http_server import serve_app

AWKWARD_NAMES = ["a/b/reports", "..", "<img src=x onerror=alert(1)>", 'it\'s "q" \\ %_', "Zürich 門 +&#?", "two\nlines"]
HEALTHY = {
    "accuracy": {"estimate": 0.93, "low": 0.9, "high": 0.96, "alarm": False},
    "shift": {"status": "stable", "cause": None},
}
CHANGES = {
    "alarm": {},
    "healthy": HEALTHY,
    "shifted": HEALTHY | {"shift": {"cause": "dark"}},
    "warming": HEALTHY | {"shift": {"status": "warming", "cause": None}},
    "collapsed": HEALTHY | {"rare": {"dent": {"alarm": False}, "crack": {"alarm": True}}},
    "idle": {
        "accuracy": {"estimate": None, "low": None, "high": None, "alarm": False},
        "shift": HEALTHY["shift"],
        "since_last": {"frames": 0, "expected_right": 0, "idle": 1800},
    },
    "blind": {
        "accuracy": {"estimate": None, "low": None, "high": None, "alarm": False},
        "shift": {"status": "warming", "cause": None},
        "since_last": {"frames": 0, "expected_right": 0},
    },
}
CHANGES["dead"] = CHANGES["blind"] | {
    "accuracy": CHANGES["blind"]["accuracy"] | {"alarm": True},
    "camera": {"status": "stalled", "size": [1920, 1080], "frame_rate": 0},
}


def trouble(kind, cause):
    return {"kind": kind, "cause": cause, "since": "2027-01-01T08:00:00Z"}


CHANGES["view"] = HEALTHY | {"trouble": trouble("view", "turned")}


def report(device, state, time, **changes):
    """An arrival that puts the device in that state. Later times have later sequence numbers."""
    return arrival(time, **{"device": device, "sequence": int(time), **CHANGES[state], **changes})


def dashboard(engine, hearing=True, recipients=(), token=None, port=0):
    """A context that yields the port."""
    return serve_app(collector_app(engine, lambda: hearing, lambda: True, recipients), "127.0.0.1", port, token)


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        status = self.server.statuses.pop(0) if self.server.statuses else 200
        self.server.last_request = self.path, self.headers["Authorization"]
        if status == 200:
            self.server.taken.append(body)
        self.send_response(status)
        self.send_header("Location", "/elsewhere")
        self.end_headers()

    def do_GET(self):
        self.send_response(200)
        self.end_headers()

    def log_message(self, *_):
        pass


@contextmanager
def receiver(*statuses):
    """Answers with `statuses`, then with 200. Yields the server, which has `url` and the bodies `taken`."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.statuses, server.taken, server.url = list(statuses), [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
