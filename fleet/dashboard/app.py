"""The collector's web app. `serve_app` guards and serves it."""

import time
from collections.abc import Callable, Sequence
from pathlib import Path

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.middleware.gzip import GZipMiddleware
from fastapi.responses import JSONResponse
from fastapi.staticfiles import StaticFiles
from sqlalchemy import Engine, select
from sqlalchemy.exc import OperationalError, SQLAlchemyError
from sqlalchemy.exc import TimeoutError as PoolTimeoutError
from starlette.exceptions import HTTPException

from sightcheck.fleet.alerts.recipient import Recipient
from sightcheck.fleet.audits.labelling import labelling_routes
from sightcheck.fleet.dashboard.api import api_routes
from sightcheck.fleet.dashboard.metrics import fleet_readings
from sightcheck.fleet.dashboard.pages import error_page, page_routes
from sightcheck.fleet.pictures.routes import picture_routes
from sightcheck.runtime.net.http_server import app_with_probes
from sightcheck.runtime.net.prometheus_text import CONTENT_TYPE, exposition


def collector_app(
    engine: Engine,
    hearing: Callable[[], bool],
    alive: Callable[[], bool],
    recipients: Sequence[Recipient],
    broker: str = "mqtt://BROKER",
) -> FastAPI:
    def database_answers() -> bool:
        try:
            with engine.connect() as connection:
                return connection.scalar(select(1)) == 1
        except (OperationalError, PoolTimeoutError):
            return False

    app = app_with_probes(alive, database_answers)
    app.add_middleware(GZipMiddleware, compresslevel=1)
    app.include_router(api_routes(engine))
    app.include_router(picture_routes(engine))
    app.include_router(page_routes(engine, hearing, recipients, broker))
    app.include_router(labelling_routes(engine))
    app.mount("/static", StaticFiles(directory=Path(__file__).parents[1] / "static"))

    @app.get("/metrics")
    def prometheus() -> Response:
        with engine.connect() as connection:
            text = exposition(fleet_readings(connection, hearing(), recipients, time.time()))
        return Response(text, media_type=CONTENT_TYPE)

    app.exception_handler(HTTPException)(_refuse)

    @app.exception_handler(OperationalError)
    @app.exception_handler(PoolTimeoutError)
    def database_down(request: Request, _error: SQLAlchemyError) -> Response:
        return _refuse(request, HTTPException(503, "The database does not answer: see the collector's log."))

    @app.exception_handler(RequestValidationError)
    def bad_request(request: Request, error: RequestValidationError) -> Response:
        problem = error.errors()[0]
        return _refuse(request, HTTPException(422, f"{problem['loc'][-1]}: {problem['msg']}."))

    return app


def _refuse(request: Request, error: HTTPException) -> Response:
    """A page for a person who has opened the address, and JSON for a program."""
    if "text/html" in request.headers.get("accept", ""):
        return error_page(error, request.scope["raw_path"].count(b"/") - 1)
    return JSONResponse({"detail": error.detail}, error.status_code, error.headers)
