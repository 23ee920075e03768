"""The operator's side of audits: the page, the corrected estimate, and the labellers."""

import time
from collections.abc import Callable
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, HTTPException, Path, Query, Response
from pydantic import Field
from sqlalchemy import Connection, Engine, func, select
from sqlalchemy.exc import IntegrityError

from sightcheck.fleet.arrivals import read_fields
from sightcheck.fleet.audits.estimates import HEADLINES, USUAL, AuditEstimator, Comparison, Scope
from sightcheck.fleet.audits.labellers import NewLabeller, Overrule, add_labeller, overrule, renew_token
from sightcheck.fleet.audits.schema import labellers, samples, tasks
from sightcheck.fleet.bulk import Row, distinct_values
from sightcheck.fleet.health import OUT_OF_DATE, state_at
from sightcheck.fleet.schema import devices
from sightcheck.runtime.common.clock import DAY
from sightcheck.runtime.messages.figures import title_of
from sightcheck.runtime.messages.protocol import Count
from sightcheck.runtime.net.http_server import Body, read_json

PERIODS = {"Day": 1, "Week": 7, "Month": 31, "Year": 366}
MAX_STEPS = 14
MAX_DEVICES_READ = 50
Id = Annotated[Count, Path()]


class Asked(Scope):
    days: Annotated[int, Field(ge=1, le=PERIODS["Year"])] = PERIODS["Week"]


def operator_routes(engine: Engine, render: Callable[..., Response]) -> APIRouter:
    router = APIRouter()

    @router.get("/audits")
    def page(asked: Annotated[Asked, Query()]) -> Response:
        now = time.time()
        start, step = now - asked.days * DAY, -(-asked.days // MAX_STEPS) * DAY
        with engine.connect() as connection:
            estimator = AuditEstimator(connection, start)
            ends = range((int(now) // DAY + 1) * DAY, int(start), -step)
            drawn = select(func.count()).where(*asked.conditions())
            recent = select(*samples.c[tuple(Scope.model_fields)]).where(samples.c.time >= start)
            values = {
                "figures": estimator.figures(asked, start, now),
                "recalls": estimator.recalls(asked, start, now),
                "steps": [(end - step, estimator.figures(asked, max(start, end - step), end)) for end in ends][::-1],
                "waiting": connection.scalar(drawn.where(samples.c.wanted.is_not(None))),
                "disputed": connection.scalar(drawn.where(~USUAL, samples.c.time >= start)),
                "next_draw": _next_draw(connection, asked, now),
                "gold": connection.scalar(select(func.count()).where(samples.c.gold)),
                "options": distinct_values(connection, recent),
                "labellers": _labellers(connection),
            }
        return render(
            "audits.html",
            chosen=asked.model_dump(),
            periods=PERIODS,
            day=_day,
            title_of=title_of,
            headlines=HEADLINES,
            **values,
        )

    @router.get("/api/audits")
    def estimate(asked: Annotated[Asked, Query()]) -> Row:
        now = time.time()
        with engine.connect() as connection:
            estimator = AuditEstimator(connection, start := now - asked.days * DAY)
            recalls = {name: each and each._asdict() for name, each in estimator.recalls(asked, start, now).items()}
            figures = {name: _as_json(each) for name, each in estimator.figures(asked, start, now).items()}
        return next(iter(figures.values()), _as_json(None)) | {"figures": figures, "recall": recalls}

    router.include_router(_labeller_routes(engine))
    return router


def _labeller_routes(engine: Engine) -> APIRouter:
    router = APIRouter()

    @router.get("/api/labellers")
    def list_labellers() -> Row:
        with engine.connect() as connection:
            return {"items": _labellers(connection), "next": None}

    @router.post("/api/labellers", status_code=201)
    def add(body: Body) -> Row:
        new = read_json(body, NewLabeller.model_validate_json, '{"name": "Ann"}')
        try:
            with engine.begin() as connection:
                key, token = add_labeller(connection, new)
        except IntegrityError:
            raise HTTPException(409, "A labeller has that name: choose another, or renew their link.") from None
        return {"id": key, "token": token}

    def existing(id: Id) -> int:
        with engine.connect() as connection:
            if not connection.scalar(select(labellers.c.id).where(labellers.c.id == id)):
                raise HTTPException(404, "There is no such labeller: /api/labellers lists them.")
        return id

    Existing = Annotated[int, Depends(existing)]

    @router.post("/api/labellers/{id}/token")
    def renew(labeller: Existing) -> Row:
        with engine.begin() as connection:
            return {"id": labeller, "token": renew_token(connection, labeller)}

    @router.delete("/api/labellers/{id}/token", status_code=204)
    def revoke(labeller: Existing) -> None:
        with engine.begin() as connection:
            connection.execute(labellers.update().where(labellers.c.id == labeller).values(token=None))

    @router.put("/api/labellers/{id}/overrule/{decision}", status_code=204)
    def decide(labeller: Existing, decision: Overrule | Literal["none"]) -> None:
        with engine.begin() as connection:
            overrule(connection, labeller, None if decision == "none" else decision)

    @router.get("/api/labellers/{id}/log")
    def log(labeller: Existing, limit: Annotated[int, Query(ge=1, le=10_000)] = 100) -> Row:
        theirs = select(tasks).where(tasks.c.labeller == labeller, tasks.c.answered.is_not(None))
        with engine.connect() as connection:
            rows = connection.execute(theirs.order_by(tasks.c.answered.desc()).limit(limit))
            return {"items": [row._asdict() for row in rows]}

    return router


def _next_draw(connection: Connection, scope: Scope, now: float) -> float | None:
    """The seconds until a running device's slot ends. None if none has a budget."""
    chosen = [devices.c[name] == value for name in Scope.model_fields if (value := getattr(scope, name))]
    drawing = select(devices.c.body).where(
        *chosen, state_at(now).not_in(OUT_OF_DATE), devices.c.body.contains('"audit_budget"')
    )
    bodies = connection.scalars(drawing.order_by(devices.c.time.desc()).limit(MAX_DEVICES_READ))
    return min((-now % (DAY / budget) for body in bodies if (budget := read_fields(body).audit_budget)), default=None)


def _labellers(connection: Connection) -> list[Row]:
    shown = [column for column in labellers.c if column.name != "token"]
    query = select(*shown, labellers.c.token.is_(None).label("revoked"))
    return [row._asdict() for row in connection.execute(query.order_by(labellers.c.flag.is_(None), labellers.c.name))]


def _as_json(comparison: Comparison | None) -> dict[str, Any]:
    if comparison is None:
        return {"audited": 0, "drawn": None, "corrected": None, "label_free": None, "unknown": None}
    return {
        "audited": comparison.audited,
        "drawn": comparison.drawn,
        "corrected": comparison.figure._asdict(),
        "label_free": comparison.label_free and comparison.label_free._asdict(),
        "unknown": comparison.corrected.unknown,
    }


def _day(seconds: float) -> str:
    return time.strftime("%d %b", time.gmtime(seconds)).lstrip("0")
