"""Who may use the device's and the collector's HTTP servers."""

import base64
import hmac
import re
from collections.abc import Collection
from contextlib import suppress

from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from sightcheck.runtime.common.errors import SightcheckError

PROBES = ("/livez", "/readyz")
LABELLING = "/label/"
"""The collector's routes under this path ask for a labeller's token themselves."""
MIN_TOKEN_LENGTH = 16
TOKEN_ADVICE = "make one with `openssl rand -hex 16`, and give it in SIGHTCHECK_TOKEN or with --token"
PAGE_HEADERS = [
    # No other site may frame a page to steer the operator's clicks, and a page loads only our own files.
    (b"content-security-policy", b"default-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'"),
    (b"x-content-type-options", b"nosniff"),
    (b"referrer-policy", b"same-origin"),
]


class Guard:
    """Lets through requests that carry the token or, without one, that name this machine as one of `local_names`."""

    def __init__(self, app: ASGIApp, token: str | None, local_names: Collection[str]) -> None:
        if token is not None and not re.fullmatch(f"[!-~]{{{MIN_TOKEN_LENGTH},}}", token):
            raise SightcheckError(f"A token is {MIN_TOKEN_LENGTH} or more ASCII characters, no spaces: {TOKEN_ADVICE}.")
        self._app, self._token, self._local_names = app, token, local_names

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *PAGE_HEADERS]
            await send(message)

        answer = self._refusal(scope["method"], scope["path"], Headers(scope=scope)) or self._app
        await answer(scope, receive, send_with_headers)

    def _refusal(self, method: str, path: str, headers: Headers) -> Response | None:
        if self._token is None:
            # Any web page can point its own name at loopback (DNS rebinding), but its requests carry that name.
            if re.sub(r":\d+$", "", headers.get("host", "").lower()) not in self._local_names:
                return PlainTextResponse("Without a token, this server answers only to localhost.\n", 400)
        elif (
            path not in PROBES
            and not path.startswith(LABELLING)
            and not hmac.compare_digest(presented_token(headers), self._token.encode())
        ):
            advice = "Send the token as `Authorization: Bearer TOKEN`, or as the password with any user name.\n"
            # A browser would hold a page's own request behind a login box, where the page cannot tell why.
            scheme = "Bearer" if headers.get("x-requested-with") == "fetch" else "Basic"
            return PlainTextResponse(advice, 401, {"WWW-Authenticate": f'{scheme} realm="sightcheck"'})
        if method not in ("GET", "HEAD") and _from_another_site(headers):
            return PlainTextResponse("A page of another site may not change anything here.\n", 403)
        return None


def presented_token(headers: Headers) -> bytes:
    """From a program's bearer header, or from the password that a browser asked for. Empty if there is none."""
    scheme, _, value = headers.get("authorization", "").partition(" ")
    if scheme.lower() == "basic":
        with suppress(ValueError):
            return base64.b64decode(value).partition(b":")[2]
    return value.strip().encode() if scheme.lower() == "bearer" else b""


def _from_another_site(headers: Headers) -> bool:
    """Browsers send Sec-Fetch-Site only to HTTPS and loopback, and Origin everywhere. Programs send neither."""
    if "sec-fetch-site" in headers:
        return headers["sec-fetch-site"] != "same-origin"
    return "origin" in headers and headers["origin"].partition("://")[2] != headers.get("host")
