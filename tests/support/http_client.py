"""One request to a server on loopback."""

import json
from contextlib import closing
from http.client import HTTPConnection
from typing import NamedTuple

from processes import PATIENCE_SECONDS


class Answer(NamedTuple):
    status: int
    text: str

    def json(self):
        assert self.status < 300, self
        return json.loads(self.text)


def ask(port: int, path: str, body=None, headers=None, method: str | None = None) -> Answer:
    with closing(HTTPConnection("127.0.0.1", port, timeout=PATIENCE_SECONDS)) as connection:
        connection.request(method or ("GET" if body is None else "PUT"), path, body, headers or {})
        response = connection.getresponse()
        return Answer(response.status, response.read().decode())
