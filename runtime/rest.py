"""The device's HTTP interface: status, probes, metrics and context tags."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from typing import Annotated, Protocol

from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.concurrency import run_in_threadpool
from pydantic import Field, TypeAdapter, ValidationError

from sightcheck.runtime import metrics
from sightcheck.runtime.errors import first_problem
from sightcheck.runtime.prometheus import CONTENT_TYPE
from sightcheck.runtime.report import DeviceReport, Tally
from sightcheck.runtime.web import app_with_probes, serve_app, small_body

MAX_TAGS = 32
MAX_TAG_NAME = 64
MAX_TAG_VALUE = 256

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


def serve(device: Device, host: str, port: int, token: str | None = None) -> AbstractContextManager[int]:
    return serve_app(_routes(device), host, port, token)


def _routes(device: Device) -> FastAPI:
    app = app_with_probes(device.alive, device.ready)

    @app.get("/status")
    def status() -> Response:
        return Response(device.status().model_dump_json(), media_type="application/json")

    @app.get("/metrics")
    def prometheus() -> Response:
        return Response(metrics.render(device.status(), device.totals()), media_type=CONTENT_TYPE)

    @app.get("/tags")
    def get_tags() -> dict[str, str]:
        return device.tags()

    @app.put("/tags")
    async def put_tags(request: Request) -> dict[str, str]:
        try:
            tags = TAGS.validate_json(await small_body(request))
        except ValidationError as error:
            raise HTTPException(422, f'{first_problem(error)}. Send an object such as {{"zone": "gate"}}.') from None
        await run_in_threadpool(device.set_tags, tags)
        return tags

    return app
