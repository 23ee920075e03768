"""What the device's and the collector's HTTP servers share: listening, the guard, probes and small bodies."""

import errno
import ipaddress
import logging
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Annotated, TypeVar

import uvicorn
from fastapi import Depends, FastAPI, HTTPException, Request, Response
from fastapi.responses import PlainTextResponse
from pydantic import ValidationError
from starlette.requests import ClientDisconnect

from sightcheck.runtime.common.errors import SightcheckError, first_problem
from sightcheck.runtime.net.http_auth import TOKEN_ADVICE, Guard
from sightcheck.runtime.net.sockets import hurry

MAX_BODY_BYTES = 16_384
Content = TypeVar("Content")


@contextmanager
def serve_app(app: FastAPI, host: str, port: int, token: str | None) -> Iterator[int]:
    """Serve from a thread, where uvicorn leaves signals alone. Yields the port; 0 picks a free one."""
    guarded = Guard(app, token, {"localhost", "127.0.0.1", "[::1]", host.lower()})
    with _listen(host, port) as listener:
        hurry(listener)
        address, port = listener.getsockname()[:2]
        if token is None and not ipaddress.ip_address(address).is_loopback:
            raise SightcheckError(f"Other machines can reach {address}, so it needs a token: {TOKEN_ADVICE}.")
        server = uvicorn.Server(
            uvicorn.Config(
                guarded,
                http="h11",  # httptools sets no limit on headers
                log_config=None,
                log_level="error",
                lifespan="off",
                ws="none",
                timeout_graceful_shutdown=1,
            )
        )
        thread = threading.Thread(target=server.run, args=([listener],), name="sightcheck-http", daemon=True)
        thread.start()
        try:
            yield port
        finally:
            # uvicorn logs a traceback for each stalled client that it cuts off, which is no fault of ours.
            (log := logging.getLogger("uvicorn.error")).addFilter(hush := lambda record: record.thread != thread.ident)
            server.should_exit = True
            thread.join()
            log.removeFilter(hush)


def _listen(host: str, port: int) -> socket.socket:
    if not 0 <= port <= 65535:
        raise SightcheckError(f"There is no port {port}: give --port a number from 0 to 65535.")
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        if error.errno in (errno.EADDRINUSE, errno.EACCES):
            raise SightcheckError(f"Port {port} on {host} is in use or reserved: choose another with --port.") from None
        raise SightcheckError(f"Cannot listen on {host}: give an address of this machine, such as 127.0.0.1.") from None


def app_with_probes(alive: Callable[[], bool], ready: Callable[[], bool]) -> FastAPI:
    # Without the schema there are no docs pages, which load scripts from other hosts.
    app = FastAPI(openapi_url=None, dependencies=[Depends(small_body)])

    @app.get("/livez")
    def livez() -> Response:
        return _probe(alive(), "not alive")

    @app.get("/readyz")
    def readyz() -> Response:
        return _probe(ready(), "not ready")

    return app


def _probe(healthy: bool, complaint: str) -> Response:
    return PlainTextResponse("ok\n") if healthy else PlainTextResponse(f"{complaint}\n", 503)


async def small_body(request: Request) -> bytes:
    """Every route depends on it, so the body can be had only as `Body`."""
    return await read_body(request, MAX_BODY_BYTES)


async def read_body(request: Request, limit: int) -> bytes:
    too_large = HTTPException(413, f"The body is over {limit} bytes: send less.")
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large
    body = bytearray()
    try:
        async for chunk in request.stream():  # a chunked body states no length
            body += chunk
            if len(body) > limit:
                raise too_large
    except ClientDisconnect:
        raise HTTPException(400, "The body was cut short.") from None
    return bytes(body)


Body = Annotated[bytes, Depends(small_body)]


def read_json(body: bytes, validate: Callable[[bytes], Content], example: str) -> Content:
    try:
        return validate(body)
    except ValidationError as error:
        raise HTTPException(422, f"{first_problem(error)}. Send an object such as {example}.") from None
