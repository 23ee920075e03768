"""The device's HTTP interface: status, probes, metrics, context tags, the trigger and the view."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Annotated

from fastapi import APIRouter, Depends, FastAPI, HTTPException, Query, Response
from pydantic import TypeAdapter

from sightcheck.runtime.frames.idle.trigger import MAX_FRAMES
from sightcheck.runtime.net.http_server import Body, app_with_probes, read_json, serve_app
from sightcheck.runtime.net.options import ServerOptions
from sightcheck.runtime.net.prometheus_text import CONTENT_TYPE
from sightcheck.runtime.session import device_metrics
from sightcheck.runtime.session.options import CameraTags
from sightcheck.runtime.session.reporter import Reporter
from sightcheck.runtime.session.result_routes import add_result_routes
from sightcheck.runtime.session.served_cameras import ServedCameras

TAGS: TypeAdapter[dict[str, str]] = TypeAdapter(CameraTags)


def serve(
    devices: Sequence[Reporter],
    options: ServerOptions,
    is_loading: Callable[[], bool] = lambda: False,
    with_results: bool = False,
) -> AbstractContextManager[int]:
    """`devices` may fill later. Until then, only the probes answer at once."""
    app = _routes(devices, cameras := ServedCameras(devices, is_loading))
    if with_results:
        add_result_routes(app, cameras)
    return serve_app(app, options.host, options.port or 0, options.token)


def _routes(devices: Sequence[Reporter], cameras: ServedCameras) -> FastAPI:
    # One camera that is down must not take the others out of service.
    app = app_with_probes(
        lambda: all(each.session.is_alive() for each in devices),
        lambda: any(each.session.is_ready() for each in devices),
    )

    router, answer, chosen = APIRouter(dependencies=[Depends(cameras.loaded)]), cameras.answer, cameras.chosen

    @router.get("/status")
    def status(device: str | None = None) -> Response:
        return answer(device, lambda each: each.status())

    @router.get("/metrics")
    def prometheus() -> Response:
        text = device_metrics.render(*((each.status(), each.totals(), each.results.lost) for each in devices))
        return Response(text, media_type=CONTENT_TYPE)

    @router.get("/tags")
    def get_tags(device: str | None = None) -> Response:
        return answer(device, lambda each: dict(each.session.tags))

    @router.put("/tags")
    def put_tags(body: Body, device: str | None = None) -> dict[str, str]:
        tags = read_json(body, TAGS.validate_json, '{"zone": "gate"}')
        for each in chosen(device):
            each.session.tags = tags
        return tags

    @router.post("/trigger", status_code=204, dependencies=[Depends(cameras.scoring)])
    def trigger(device: str | None = None, frames: Annotated[int, Query(ge=0, le=MAX_FRAMES)] = 1) -> None:
        for each in chosen(device):
            if not each.session.trigger:
                raise HTTPException(409, "This device takes no trigger: start it with --trigger.")
            each.session.trigger.fire(frames)

    @router.post("/view/accept", status_code=204)
    def accept_view(device: str | None = None) -> None:
        cameras.one(device).session.accept_view()  # or another camera's fault would be accepted with it

    app.include_router(router)
    return app
