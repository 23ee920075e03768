"""The device's HTTP interface: status, probes, metrics, context tags, the trigger and the view."""

import asyncio
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Annotated

from fastapi import APIRouter, Depends, FastAPI, HTTPException, Query, Response
from pydantic import Field, TypeAdapter

from sightcheck.runtime.frames.idle.trigger import MAX_FRAMES
from sightcheck.runtime.net.http_server import Body, app_with_probes, read_json, serve_app
from sightcheck.runtime.net.options import ServerOptions
from sightcheck.runtime.net.prometheus_text import CONTENT_TYPE
from sightcheck.runtime.session import device_metrics
from sightcheck.runtime.session.reporter import Reporter

LOADING_PATIENCE_SECONDS = 30.0
MAX_TAGS = 32
MAX_TAG_NAME = 64
MAX_TAG_VALUE = 256

TagName = Annotated[str, Field(min_length=1, max_length=MAX_TAG_NAME)]
TagValue = Annotated[str, Field(max_length=MAX_TAG_VALUE)]
TAGS: TypeAdapter[dict[str, str]] = TypeAdapter(Annotated[dict[TagName, TagValue], Field(max_length=MAX_TAGS)])
ANYTHING: TypeAdapter[object] = TypeAdapter(object)


def serve(
    devices: Sequence[Reporter], options: ServerOptions, is_loading: Callable[[], bool] = lambda: False
) -> AbstractContextManager[int]:
    """`devices` may fill later. While the model loads, only the probes answer at once."""
    return serve_app(_routes(devices, is_loading), options.host, options.port or 0, options.token)


def _routes(devices: Sequence[Reporter], is_loading: Callable[[], bool]) -> FastAPI:
    """With several devices, `?device=NAME` picks one. Without it, an answer is keyed by their names."""
    # One camera that is down must not take the others out of service.
    app = app_with_probes(
        lambda: all(each.session.is_alive() for each in devices),
        lambda: any(each.session.is_ready() for each in devices),
    )

    async def loaded() -> None:
        deadline = time.monotonic() + LOADING_PATIENCE_SECONDS
        while is_loading():
            if time.monotonic() > deadline:
                raise HTTPException(503, "The model is still loading: GET /readyz says when it runs.")
            await asyncio.sleep(0.02)

    router = APIRouter(dependencies=[Depends(loaded)])

    def chosen(name: str | None) -> list[Reporter]:
        if not (found := [each for each in devices if name in (None, each.name)]):
            raise HTTPException(404, "There is no such device: GET /status names them.")
        return found

    def answer(name: str | None, read: Callable[[Reporter], object]) -> Response:
        found = chosen(name)
        content = read(found[0]) if len(found) == 1 else {each.name: read(each) for each in found}
        return Response(ANYTHING.dump_json(content, by_alias=True), media_type="application/json")

    @router.get("/status")
    def status(device: str | None = None) -> Response:
        return answer(device, lambda each: each.status())

    @router.get("/metrics")
    def prometheus() -> Response:
        return Response(
            device_metrics.render(*((each.status(), each.totals()) for each in devices)), media_type=CONTENT_TYPE
        )

    @router.get("/tags")
    def get_tags(device: str | None = None) -> Response:
        return answer(device, lambda each: dict(each.session.tags))

    @router.put("/tags")
    def put_tags(body: Body, device: str | None = None) -> dict[str, str]:
        tags = read_json(body, TAGS.validate_json, '{"zone": "gate"}')
        for each in chosen(device):
            each.session.tags = tags
        return tags

    @router.post("/trigger", status_code=204)
    def trigger(device: str | None = None, frames: Annotated[int, Query(ge=0, le=MAX_FRAMES)] = 1) -> None:
        for each in chosen(device):
            if not each.session.trigger:
                raise HTTPException(409, "This device takes no trigger: start it with --trigger.")
            each.session.trigger.fire(frames)

    @router.post("/view/accept", status_code=204)
    def accept_view(device: str | None = None) -> None:
        if len(found := chosen(device)) > 1:  # another camera's fault would be accepted with it
            raise HTTPException(409, "There are several cameras: name one with ?device=NAME.")
        found[0].session.accept_view()

    app.include_router(router)
    return app
