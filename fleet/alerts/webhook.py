"""Posting an alert as JSON."""

import base64
import html
import string
from datetime import datetime, timezone
from http.client import HTTPException
from urllib.error import HTTPError
from urllib.parse import quote, unquote
from urllib.request import HTTPRedirectHandler, Request, build_opener

from pydantic_core import to_json

from sightcheck.fleet.alerts.messages import describe, for_chat
from sightcheck.fleet.alerts.recipient import Recipient
from sightcheck.fleet.bulk import Row
from sightcheck.runtime.common.errors import SightcheckError
from sightcheck.runtime.common.urls import parse_url

TIMEOUT_SECONDS = 10.0


class _NoRedirects(HTTPRedirectHandler):
    def redirect_request(self, *_: object) -> None:
        """urllib would follow with a GET, and lose the alert without an error."""


class Webhook(Recipient):
    def __init__(self, url: str, name: str) -> None:
        try:
            parts = parse_url(url, "http")
        except SightcheckError as error:
            raise SightcheckError(f"{name}: {error}") from None
        super().__init__(url, name)
        self._url = quote(parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl(), safe=string.punctuation)
        self._headers = {"Content-Type": "application/json", "User-Agent": "sightcheck"}
        if parts.username is not None:
            login = unquote(f"{parts.username}:{parts.password or ''}")
            self._headers["Authorization"] = "Basic " + base64.b64encode(login.encode()).decode()

    def _deliver(self, alert: Row, link: str) -> str | None:
        body = alert | {
            "time": datetime.fromtimestamp(alert["time"], timezone.utc),
            "link": link,
            "text": html.escape(f"{describe(alert)} {link}", quote=False),  # Slack and its kin read < and & as markup
            "content": for_chat(alert, link),  # for Discord
        }
        try:
            with build_opener(_NoRedirects).open(
                Request(self._url, to_json(body), self._headers), timeout=TIMEOUT_SECONDS
            ):
                return None
        except HTTPError as error:
            error.close()
            return f"HTTP {error.code}"
        except (OSError, HTTPException, ValueError) as error:
            cause = error.args[0] if error.args and isinstance(error.args[0], OSError) else error
            return type(cause).__name__
