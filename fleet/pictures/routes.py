"""The API of pictures and requests."""

import time
from datetime import datetime, timezone
from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Path, Query, Response
from pydantic import BaseModel, FiniteFloat
from sqlalchemy import Engine, select

from sightcheck.fleet.arrivals import Name
from sightcheck.fleet.pictures.album import newest_pictures
from sightcheck.fleet.pictures.requests import ask, recent_requests
from sightcheck.fleet.pictures.schema import pictures
from sightcheck.fleet.schema import devices
from sightcheck.runtime.messages.audit_sample import image_format
from sightcheck.runtime.messages.protocol import Count
from sightcheck.runtime.messages.requests import RequestKind
from sightcheck.runtime.net.http_server import Body, read_json

DESCRIBED = "id", "role", "cause", "prediction", "probability", "width", "height"


class Wish(BaseModel, extra="forbid"):
    device: Name
    kind: RequestKind
    view_id: FiniteFloat | None = None


def picture_routes(engine: Engine) -> APIRouter:
    router = APIRouter(prefix="/api")

    @router.post("/requests", status_code=202)
    def request(body: Body) -> None:
        wish = read_json(body, Wish.model_validate_json, '{"device": "gate-1", "kind": "picture"}')
        if wish.kind == "view" and wish.view_id is None:
            raise HTTPException(422, "Send the `view_id` of the report whose view is to be given up.")
        with engine.begin() as connection:
            if not connection.scalar(select(select(devices).where(devices.c.device == wish.device).exists())):
                raise HTTPException(404, "No device of that name has reported: /api/devices lists them.")
            ask(connection, wish.device, wish.kind, wish.view_id, time.time())

    @router.get("/requests")
    def outcomes(device: Annotated[Name, Query()]) -> dict[str, str]:
        with engine.connect() as connection:
            return {each.kind: each.outcome for each in recent_requests(connection, device, time.time())}

    @router.get("/pictures")
    def newest(device: Annotated[Name, Query()]) -> dict[str, Any]:
        with engine.connect() as connection:
            rows = [row for shown in newest_pictures(connection, device) for row in shown]
        times = (datetime.fromtimestamp(row.time, timezone.utc) for row in rows)
        items = [
            {name: getattr(row, name) for name in DESCRIBED} | {"time": at} for row, at in zip(rows, times, strict=True)
        ]
        return {"items": items, "next": None}

    @router.get("/pictures/{id}")
    def picture(id: Annotated[Count, Path()]) -> Response:
        with engine.connect() as connection:
            if not (image := connection.scalar(select(pictures.c.image).where(pictures.c.id == id))):
                raise HTTPException(404, "There is no such picture: it may have expired.")
        headers = {"Cache-Control": "private, max-age=600"}
        return Response(image, media_type=f"image/{image_format(image)}", headers=headers)

    return router
