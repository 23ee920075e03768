"""The device's HTTP interface: status, probes, metrics and context tags."""

import errno
import ipaddress
import socket
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Annotated, Protocol

import uvicorn
from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.middleware.trustedhost import TrustedHostMiddleware
from fastapi.responses import PlainTextResponse
from pydantic import Field, TypeAdapter, ValidationError
from starlette.requests import ClientDisconnect

from sightcheck.runtime import metrics
from sightcheck.runtime.errors import SightcheckError, first_problem
from sightcheck.runtime.report import DeviceReport, Tally

MAX_TAGS = 32
MAX_TAG_NAME = 64
MAX_TAG_VALUE = 256
MAX_BODY_BYTES = 16_384

TagName = Annotated[str, Field(min_length=1, max_length=MAX_TAG_NAME)]
TagValue = Annotated[str, Field(max_length=MAX_TAG_VALUE)]
TAGS: TypeAdapter[dict[str, str]] = TypeAdapter(Annotated[dict[TagName, TagValue], Field(max_length=MAX_TAGS)])


class Device(Protocol):
    """What the server asks of a running device. Calls come from several threads at once."""

    def status(self) -> DeviceReport: ...

    def alive(self) -> bool:
        """False when a restart would help."""

    def ready(self) -> bool:
        """False while loading or unable to infer."""

    def totals(self) -> Tally:
        """Sums since the start."""

    def tags(self) -> dict[str, str]: ...

    def set_tags(self, tags: Mapping[str, str]) -> None:
        """Replace all tags."""


@contextmanager
def serve(device: Device, host: str, port: int) -> Iterator[int]:
    """Serve from a thread, where uvicorn leaves signals alone. Yields the port; 0 picks a free one."""
    with _listen(host, port) as listener:
        address, port = listener.getsockname()[:2]
        app = _routes(device)
        if ipaddress.ip_address(address).is_loopback:
            # Any web page can point its own name at loopback (DNS rebinding), but its requests carry that name.
            app.add_middleware(
                TrustedHostMiddleware, allowed_hosts=["localhost", "127.0.0.1", "[::1]", host], www_redirect=False
            )
        server = uvicorn.Server(
            uvicorn.Config(
                app, log_config=None, log_level="error", lifespan="off", ws="none", timeout_graceful_shutdown=1
            )
        )
        thread = threading.Thread(target=server.run, args=([listener],), name="sightcheck-rest", daemon=True)
        thread.start()
        try:
            yield port
        finally:
            server.should_exit = True
            thread.join()


def _listen(host: str, port: int) -> socket.socket:
    if not 0 <= port <= 65535:
        raise SightcheckError(f"There is no port {port}: give --port a number from 0 to 65535.")
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        if error.errno in (errno.EADDRINUSE, errno.EACCES):
            raise SightcheckError(f"Port {port} on {host} is in use or reserved: choose another with --port.") from None
        raise SightcheckError(f"Cannot listen on {host}: give an address of this machine, such as 127.0.0.1.") from None


def _routes(device: Device) -> FastAPI:
    app = FastAPI(openapi_url=None)  # also removes the docs pages, which load scripts from other hosts

    @app.get("/status")
    def status() -> Response:
        return Response(device.status().model_dump_json(), media_type="application/json")

    @app.get("/livez")
    def livez() -> Response:
        return _probe(device.alive(), "not alive")

    @app.get("/readyz")
    def readyz() -> Response:
        return _probe(device.ready(), "not ready")

    @app.get("/metrics")
    def prometheus() -> Response:
        return Response(metrics.render(device.status(), device.totals()), media_type=metrics.CONTENT_TYPE)

    @app.get("/tags")
    def get_tags() -> dict[str, str]:
        return device.tags()

    @app.put("/tags")
    async def put_tags(request: Request) -> dict[str, str]:
        try:
            tags = TAGS.validate_json(await _small_body(request))
        except ValidationError as error:
            raise HTTPException(422, f'{first_problem(error)}. Send an object such as {{"zone": "gate"}}.') from None
        await run_in_threadpool(device.set_tags, tags)
        return tags

    return app


def _probe(healthy: bool, complaint: str) -> Response:
    return PlainTextResponse("ok\n") if healthy else PlainTextResponse(f"{complaint}\n", 503)


async def _small_body(request: Request) -> bytes:
    too_large = HTTPException(413, f"The body is over {MAX_BODY_BYTES} bytes: send fewer or shorter tags.")
    if int(request.headers.get("content-length", 0)) > MAX_BODY_BYTES:
        raise too_large
    body = b""
    try:
        async for chunk in request.stream():  # a chunked body states no length
            body += chunk
            if len(body) > MAX_BODY_BYTES:
                raise too_large
    except ClientDisconnect:
        raise HTTPException(400, "The body was cut short.") from None
    return body
