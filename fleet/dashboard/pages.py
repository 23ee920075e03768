"""The fleet, device and alert pages."""

import math
import time
from collections.abc import Callable, Sequence
from datetime import datetime, timezone
from pathlib import Path
from typing import Annotated
from urllib.parse import urlencode

from fastapi import APIRouter, Query, Response
from fastapi.responses import HTMLResponse
from jinja2 import Environment, FileSystemLoader, StrictUndefined
from pydantic import Field
from pydantic_core import from_json, to_json
from sqlalchemy import Engine, func, select
from starlette.exceptions import HTTPException

from sightcheck.fleet.alerts.messages import HEADLINES, SPOKEN_NAMES
from sightcheck.fleet.alerts.mutes import active_mutes, mutes_over
from sightcheck.fleet.alerts.recipient import Recipient
from sightcheck.fleet.alerts.schema import alerts
from sightcheck.fleet.arrivals import MAX_FIGURES, Name, read_fields
from sightcheck.fleet.audits.estimates import AuditEstimator, Scope
from sightcheck.fleet.audits.first_labels import first_labels
from sightcheck.fleet.audits.operating import operator_routes
from sightcheck.fleet.audits.schema import disagreements
from sightcheck.fleet.bulk import distinct_values
from sightcheck.fleet.dashboard.api import unknown_device
from sightcheck.fleet.dashboard.candidates import candidate_routes, site_verdicts
from sightcheck.fleet.dashboard.history import read_history
from sightcheck.fleet.dashboard.incidents import incident_of
from sightcheck.fleet.dashboard.overview import Filter, device_rows, summarise, worst_first
from sightcheck.fleet.dashboard.versions import list_versions, version_routes
from sightcheck.fleet.health import LIFETIME, OUT_OF_DATE, STATE_OF_TROUBLE, STATES, TROUBLES, UNMEASURED
from sightcheck.fleet.pictures.album import newest_pictures
from sightcheck.fleet.pictures.requests import recent_requests
from sightcheck.fleet.schema import devices, set_aside
from sightcheck.runtime.common.clock import DAY
from sightcheck.runtime.messages.figures import ACCURACY, TITLES, measure_of
from sightcheck.runtime.messages.protocol import Count
from sightcheck.runtime.messages.requests import AUDITS_AT_ONCE

PAGE_SIZE = 50
INCIDENTS_SHOWN = 6
SPANS = {"Hour": 3600, "Day": DAY, "Week": 7 * DAY, "Month": 31 * DAY, "Year": 366 * DAY}


class FleetQuery(Filter):
    page: Annotated[int, Field(ge=1)] = 1


def _duration(seconds: float) -> str:
    for unit, size in ("days", DAY), ("h", 3600), ("min", 60):
        if seconds >= 2 * size:
            return f"{seconds // size:.0f} {unit}"
    return f"{max(seconds, 0):.0f} s"


def _heading(figure: str) -> str:
    return TITLES.get(figure, figure.capitalize())


def _link(path: str, **query: object) -> str:
    """Names go in the query, where browsers leave slashes and dots alone."""
    return f"{path}?{urlencode({key: value for key, value in query.items() if value})}".removesuffix("?")


TEMPLATES = Environment(
    loader=FileSystemLoader(Path(__file__).parents[1] / "templates"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
TEMPLATES.filters.update(duration=_duration, percent="{:.1%}".format, thousands="{:,}".format, from_json=from_json)
TEMPLATES.filters.update(heading=_heading, utc=lambda seconds: datetime.fromtimestamp(int(seconds), timezone.utc))
TEMPLATES.globals.update(
    link=_link, measure_of=measure_of, root="./", page_name=None, STATES=STATES, OUT_OF_DATE=OUT_OF_DATE, SPANS=SPANS
)
TEMPLATES.globals.update(
    AUDITS_AT_ONCE=AUDITS_AT_ONCE, TROUBLES=TROUBLES, HEADLINES=HEADLINES, SPOKEN_NAMES=SPOKEN_NAMES
)
TEMPLATES.globals.update(STATE_OF_TROUBLE=STATE_OF_TROUBLE, UNMEASURED=UNMEASURED)


def error_page(error: HTTPException, depth: int) -> Response:
    """`depth` counts the folders between the dashboard's own address and the one that failed."""
    headline = {404: "Not found", 503: "Not available"}.get(error.status_code, "This address is not valid")
    reason = "" if error.detail == "Not Found" else error.detail
    text = TEMPLATES.get_template("error.html").render(headline=headline, reason=reason, root="../" * depth or "./")
    return HTMLResponse(text, error.status_code, error.headers)


def page_routes(engine: Engine, hearing: Callable[[], bool], recipients: Sequence[Recipient], broker: str) -> APIRouter:
    router = APIRouter()

    def render(template: str, **values: object) -> Response:
        with engine.connect() as connection:
            progress = {recipient.name: recipient.progress(connection) for recipient in recipients}
            # On every page, as a device that audits contradict still calls itself healthy.
            values["disagreements"] = connection.execute(select(disagreements).order_by("kind", "name")).all()
        values["page_name"] = template.removesuffix(".html")
        text = TEMPLATES.get_template(template).render(values, hearing=hearing(), recipients=progress)
        return HTMLResponse(text, headers={"Cache-Control": "no-store"})

    @router.get("/")
    def fleet(asked: Annotated[FleetQuery, Query()]) -> Response:
        now = time.time()
        with engine.connect() as connection:
            # The figures ignore the chosen state: the mean of the healthy devices would flatter the fleet.
            whole, models = summarise(connection, asked.model_copy(update={"state": None}), now)
            matching = select(func.count()).select_from(devices).where(*asked.conditions(now))
            total = connection.execute(matching).scalar_one() if asked.state else whole.states.total()
            pages = max(1, math.ceil(total / PAGE_SIZE))
            page = min(asked.page, pages)
            rows = connection.execute(worst_first(asked, now).limit(PAGE_SIZE).offset((page - 1) * PAGE_SIZE)).all()
            options = distinct_values(connection, select(devices.c.site, devices.c.model).where(~devices.c.retired))
            troubled = [row for row in rows if row.state in TROUBLES and page == 1]
            worst = sorted(troubled, key=lambda row: row.muted)[:INCIDENTS_SHOWN]  # somebody knows of a muted one
            shown = {
                "incidents": [(row, incident_of(connection, row)) for row in worst],
                "mutes": mutes_over(connection, now, asked.site),
                "versions": list_versions(connection, asked, models),
                "retired": connection.scalar(select(func.count()).where(devices.c.retired)),
            }
        chosen = asked.model_dump(exclude={"page"})
        figures = sorted({name for model in models.values() for name in model.further})[:MAX_FIGURES]
        values = {"chosen": chosen, "options": options, "whole": whole, "figures": figures}
        return render("fleet.html", now=now, **values, **shown, broker=broker, rows=rows, page=page, pages=pages)

    @router.get("/device")
    def device(
        id: Annotated[Name, Query()],
        span: Annotated[int, Query(ge=1, le=SPANS["Year"])] = DAY,
        end: Annotated[int | None, Query(ge=0, lt=2**36)] = None,
    ) -> Response:
        now = time.time()
        query = device_rows(now).add_columns(devices.c.body, LIFETIME.label("lifetime")).where(devices.c.device == id)
        with engine.connect() as connection:
            if not (row := connection.execute(query).first()):
                raise unknown_device()
            stop = min(end or now, now)
            history = read_history(connection, id, stop - span, stop, row.lifetime)
            # A replaced model's audits would pass for the present one's.
            model = next((point.model for point in reversed(history.points) if point.model), row.model)
            audits = AuditEstimator(connection, stop - span).compare(Scope(device=id, model=model), stop - span, stop)
            candidates = site_verdicts(connection, Scope(device=id), now)
            shown = {"pictures": newest_pictures(connection, id), "requests": recent_requests(connection, id, now)}
            incident, mutes = incident_of(connection, row), mutes_over(connection, now, row.site, id)
            to_label = first_labels(connection, row.model) if row.baseline is None else None
        report, fields = to_json(from_json(row.body), indent=2).decode(), read_fields(row.body)
        plotted = list(dict.fromkeys(name for point in history.points for name in point.figures))[: 1 + MAX_FIGURES]
        measure = measure_of(row.task)
        titles = [_heading(measure if name == ACCURACY else name) for name in plotted]
        latest = {
            "row": row,
            "measure": measure,
            "titles": titles,
            "report": report,
            "fields": fields,
            "plotted": plotted,
            "candidates": candidates,
        }
        return render(
            "device.html",
            now=now,
            **latest | shown,
            incident=incident,
            mutes=mutes,
            first_labels=to_label,
            history=history,
            audits=audits,
            audited_model=model,
            span=span,
            end=stop,
        )

    @router.get("/alerts")
    def alert_list(before: Annotated[Count, Query()] = 0) -> Response:
        now = time.time()
        query = select(alerts).where(alerts.c.id < before) if before else select(alerts)
        with engine.connect() as connection:
            newest = connection.execute(query.order_by(alerts.c.id.desc()).limit(PAGE_SIZE + 1)).mappings().all()
            unusable = connection.execute(select(set_aside).order_by(set_aside.c.id.desc()).limit(5)).all()
            mutes = active_mutes(connection, now)
        paging = {"before": before, "older": newest[PAGE_SIZE - 1]["id"] if newest[PAGE_SIZE:] else None}
        return render("alerts.html", now=now, **paging, alerts=newest[:PAGE_SIZE], mutes=mutes, unusable=unusable)

    router.include_router(candidate_routes(engine, render))
    router.include_router(version_routes(engine, render))
    router.include_router(operator_routes(engine, render))
    return router
