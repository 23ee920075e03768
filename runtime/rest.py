"""The device's HTTP interface: status, probes, metrics, context tags and the trigger."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Annotated, Protocol

from fastapi import FastAPI, HTTPException, Query, Response
from fastapi.concurrency import run_in_threadpool
from pydantic import Field, TypeAdapter

from sightcheck.runtime import metrics
from sightcheck.runtime.idle.trigger import MAX_FRAMES, Trigger
from sightcheck.runtime.prometheus import CONTENT_TYPE
from sightcheck.runtime.report import DeviceReport, Tally
from sightcheck.runtime.web import Body, app_with_probes, read_json, serve_app

MAX_TAGS = 32
MAX_TAG_NAME = 64
MAX_TAG_VALUE = 256

TagName = Annotated[str, Field(min_length=1, max_length=MAX_TAG_NAME)]
TagValue = Annotated[str, Field(max_length=MAX_TAG_VALUE)]
TAGS: TypeAdapter[dict[str, str]] = TypeAdapter(Annotated[dict[TagName, TagValue], Field(max_length=MAX_TAGS)])
ANYTHING: TypeAdapter[object] = TypeAdapter(object)


class Device(Protocol):
    """What the server asks of a running device. Calls come from several threads at once."""

    name: str
    trigger: Trigger | None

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


def serve(devices: Sequence[Device], host: str, port: int, token: str | None = None) -> AbstractContextManager[int]:
    return serve_app(_routes(devices), host, port, token)


def _routes(devices: Sequence[Device]) -> FastAPI:
    """With several devices, `?device=NAME` picks one. Without it, an answer is keyed by their names."""
    # One camera that is down must not take the others out of service.
    app = app_with_probes(lambda: all(each.alive() for each in devices), lambda: any(each.ready() for each in devices))

    def chosen(name: str | None) -> list[Device]:
        if not (found := [each for each in devices if name in (None, each.name)]):
            raise HTTPException(404, "There is no such device: GET /status names them.")
        return found

    def answer(name: str | None, read: Callable[[Device], object]) -> Response:
        found = chosen(name)
        content = read(found[0]) if len(found) == 1 else {each.name: read(each) for each in found}
        return Response(ANYTHING.dump_json(content, by_alias=True), media_type="application/json")

    @app.get("/status")
    def status(device: str | None = None) -> Response:
        return answer(device, lambda each: each.status())

    @app.get("/metrics")
    def prometheus() -> Response:
        return Response(metrics.render(*((each.status(), each.totals()) for each in devices)), media_type=CONTENT_TYPE)

    @app.get("/tags")
    def get_tags(device: str | None = None) -> Response:
        return answer(device, lambda each: each.tags())

    @app.put("/tags")
    async def put_tags(body: Body, device: str | None = None) -> dict[str, str]:
        tags = read_json(body, TAGS.validate_json, '{"zone": "gate"}')
        for each in chosen(device):
            await run_in_threadpool(each.set_tags, tags)
        return tags

    @app.post("/trigger", status_code=204)
    def trigger(device: str | None = None, frames: Annotated[int, Query(ge=0, le=MAX_FRAMES)] = 1) -> None:
        for each in chosen(device):
            if not each.trigger:
                raise HTTPException(409, "This device takes no trigger: start it with --trigger.")
            each.trigger.fire(frames)

    return app
