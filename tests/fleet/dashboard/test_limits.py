import re
from contextlib import closing
from http.client import HTTPConnection

import pytest
from fleets import dashboard
from processes import PATIENCE_SECONDS

from sightcheck.fleet.dashboard.app import collector_app
from sightcheck.runtime.net.http_server import MAX_BODY_BYTES

UNENDED_CHUNK = b"%x\r\n%s\r\n" % (MAX_BODY_BYTES + 1, b" " * (MAX_BODY_BYTES + 1))


@pytest.mark.parametrize(
    ("body", "headers"),
    [(b"", {"Content-Length": str(2**40)}), (UNENDED_CHUNK, {"Transfer-Encoding": "chunked"})],
    ids=["stated", "chunked"],
)
def test_every_route_refuses_a_large_body_before_it_ends(engine, body, headers):
    paths = collector_app(engine, bool, bool, []).openapi()["paths"]
    routes = [(method.upper(), re.sub(r"{.*?}", "1", path)) for path, methods in paths.items() for method in methods]
    assert {("POST", "/api/mutes"), ("POST", "/label/tasks"), ("GET", "/metrics")} <= set(routes)
    with dashboard(engine) as port:
        for method, path in routes:
            with closing(HTTPConnection("127.0.0.1", port, timeout=PATIENCE_SECONDS)) as connection:
                connection.request(method, path, body, headers)
                assert connection.getresponse().status == 413, path
