"""The collector's JSON API."""

import base64
import time
from collections.abc import Callable
from datetime import datetime, timezone
from typing import Annotated, Any, TypeVar

from fastapi import APIRouter, HTTPException, Path, Query, Response
from pydantic import Field, FiniteFloat, TypeAdapter
from pydantic_core import from_json, to_json
from sqlalchemy import Engine, Select, exists, select, tuple_
from starlette.convertors import PathConvertor, register_url_convertor

from sightcheck.fleet.alerts.messages import describe
from sightcheck.fleet.alerts.mutes import Mute, active_mutes, add_mute, muted_at
from sightcheck.fleet.alerts.schema import alerts, announced, mutes
from sightcheck.fleet.arrivals import Name
from sightcheck.fleet.bulk import Row
from sightcheck.fleet.dashboard.overview import Filter
from sightcheck.fleet.health import state_at
from sightcheck.fleet.schema import devices, reports
from sightcheck.runtime.messages.protocol import Count
from sightcheck.runtime.net.http_server import Body, read_json

Limit = Annotated[int, Query(ge=1, le=1000)]
Key = TypeVar("Key")
BY_NAME: TypeAdapter[str] = TypeAdapter(Name)
BY_TIME: TypeAdapter[tuple[float, int]] = TypeAdapter(tuple[FiniteFloat, Count])
BY_ID: TypeAdapter[int] = TypeAdapter(Count)


class AnyText(PathConvertor):
    """A device's name may hold slashes, and even line breaks."""

    regex = "(?s:.+)"


register_url_convertor("text", AnyText())


class DeviceQuery(Filter):
    limit: Annotated[int, Field(ge=1, le=1000)] = 100
    cursor: str = ""


def api_routes(engine: Engine) -> APIRouter:
    router = APIRouter(prefix="/api")

    def page(query: Select[Any], limit: int, item: Callable[[Any], Row], key: Callable[[Any], object]) -> Response:
        with engine.connect() as connection:
            rows = connection.execute(query.limit(limit + 1)).all()
        cursor = base64.urlsafe_b64encode(to_json(key(rows[limit - 1]))).decode() if len(rows) > limit else None
        return _json({"items": list(map(item, rows[:limit])), "next": cursor})

    @router.get("/devices")
    def list_devices(asked: Annotated[DeviceQuery, Query()]) -> Response:
        now = time.time()
        query = select(devices, state_at(now).label("state"), muted_at(now).label("muted")).order_by(devices.c.device)
        if asked.cursor:
            query = query.where(devices.c.device > _position(asked.cursor, BY_NAME))
        return page(query.where(*asked.conditions(now)), asked.limit, _device, lambda row: row.device)

    @router.get("/devices/{name:text}/reports")
    def list_reports(name: Annotated[Name, Path()], limit: Limit = 100, cursor: str = "") -> Response:
        query = select(reports).where(reports.c.device == name).order_by(reports.c.time.desc(), reports.c.id.desc())
        with engine.connect() as connection:
            if not connection.scalar(select(query.exists() | exists().where(devices.c.device == name))):
                raise unknown_device()
        if cursor:
            query = query.where(tuple_(reports.c.time, reports.c.id) < _position(cursor, BY_TIME))
        return page(query, limit, lambda row: _report(row) | {"received": _utc(row.received)}, lambda r: (r.time, r.id))

    def set_retired(name: str, retired: bool) -> None:
        with engine.begin() as connection:
            if not connection.execute(devices.update().filter_by(device=name).values(retired=retired)).rowcount:
                raise unknown_device()
            if retired:
                connection.execute(announced.delete().where(announced.c.device == name))

    @router.delete("/devices/{name:text}", status_code=204)
    def retire_device(name: Annotated[Name, Path()]) -> None:
        set_retired(name, True)

    @router.post("/devices/{name:text}/restore", status_code=204)
    def restore_device(name: Annotated[Name, Path()]) -> None:
        set_retired(name, False)

    @router.get("/alerts")
    def list_alerts(limit: Limit = 100, cursor: str = "") -> Response:
        query = select(alerts).where(alerts.c.id < _position(cursor, BY_ID)) if cursor else select(alerts)
        return page(query.order_by(alerts.c.id.desc()), limit, _alert, lambda row: row.id)

    @router.get("/mutes")
    def list_mutes() -> Response:
        with engine.connect() as connection:
            return _json({"items": list(map(_mute, active_mutes(connection, time.time()))), "next": None})

    @router.post("/mutes")
    def mute(body: Body) -> Response:
        wanted = read_json(body, Mute.model_validate_json, '{"site": "north", "hours": 8}')
        with engine.begin() as connection:
            return _json(_mute(add_mute(connection, wanted, time.time())), 201)

    @router.delete("/mutes/{id}", status_code=204)
    def unmute(id: Annotated[Count, Path()]) -> None:
        with engine.begin() as connection:
            if not connection.execute(mutes.delete().where(mutes.c.id == id)).rowcount:
                raise HTTPException(404, "There is no such mute: /api/mutes lists them.")

    return router


def unknown_device() -> HTTPException:
    return HTTPException(404, "No device of that name has reported: the fleet page and /api/devices list them.")


def _report(row: Any) -> Row:
    body: Row = from_json(row.body)
    if row.trouble_since is not None:
        body["trouble"]["since"] = _utc(row.trouble_since)
    return body | {"time": _utc(row.time), "device_time": body["time"]}


def _device(row: Any) -> Row:
    return _report(row) | {"state": row.state, "last_contact": _utc(row.last_contact), "muted": row.muted}


def _alert(row: Any) -> Row:
    alert: Row = row._asdict()
    return alert | {"time": _utc(row.time), "text": describe(alert)}


def _mute(mute: Row) -> Row:
    return mute | {"until": _utc(mute["until"])}


def _utc(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, timezone.utc)


def _position(cursor: str, kind: TypeAdapter[Key]) -> Key:
    try:
        return kind.validate_json(base64.urlsafe_b64decode(cursor))
    except ValueError:
        raise HTTPException(422, "The cursor is not one of this list's: pass `next` as it came.") from None


def _json(value: object, status: int = 200) -> Response:
    return Response(to_json(value, inf_nan_mode="null"), status, media_type="application/json")
