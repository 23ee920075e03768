"""The model versions that run, and how each fared against another on the same cameras."""

import math
import time
from collections.abc import Callable
from typing import Annotated, Any, NamedTuple

from fastapi import APIRouter, Query, Response
from pydantic import Field
from sqlalchemy import Connection, Engine, func, select

from sightcheck.fleet.arrivals import MAX_FIGURES
from sightcheck.fleet.audits.estimates import Figure
from sightcheck.fleet.dashboard.overview import Filter, Summary, summarise
from sightcheck.fleet.schema import comparisons
from sightcheck.runtime.messages.contrast import Winner, verdict_of

ON_FLEET_PAGE, ON_OWN_PAGE = 8, 50


class VersionComparison(NamedTuple):
    """The sites' comparisons of two versions as one, in which each camera counts alike."""

    old_model: str
    new_model: str
    paired: bool
    time: float
    cameras: int
    sites: int
    early_sites: int
    audited_sites: int
    worse_sites: int
    difference: Figure | None

    @property
    def early(self) -> bool:
        return self.early_sites == self.sites

    @property
    def verdict(self) -> Winner:
        return verdict_of(*self.difference[1:]) if self.difference and not self.early else verdict_of(None, None)


class Versions(NamedTuple):
    """One page of both lists."""

    running: dict[str, Summary]
    measures: list[str]
    figures: list[str]
    compared: list[VersionComparison]
    page: int
    pages: int


class VersionsQuery(Filter):
    page: Annotated[int, Field(ge=1)] = 1


def list_versions(
    connection: Connection, chosen: Filter, models: dict[str, Summary], page: int = 1, size: int = ON_FLEET_PAGE
) -> Versions:
    """The latest comparison comes first."""
    row = comparisons.c
    key = row["old_model", "new_model", "paired"]
    tests = (chosen.site, row.site == chosen.site), (chosen.model, (key[0] == chosen.model) | (key[1] == chosen.model))
    counts = [func.count().filter(test) for test in (row.early, row.audited, ~row.early & (row.high < 0))]
    sums = [func.sum(row.cameras * row[name]) for name in Figure._fields]
    query = select(*key, func.max(row.time), func.sum(row.cameras), func.count(), *counts, *sums)
    is_told = ~row.paired | row.estimate.is_not(None)  # a trial without a figure is kept only for later audits
    query = query.where(is_told, *(test for value, test in tests if value)).group_by(*key)
    found = connection.execute(query.order_by(func.max(row.time).desc(), *key)).all()

    pages = max(1, math.ceil(max(len(found), len(models)) / size))
    shown = slice(((page := min(page, pages)) - 1) * size, page * size)
    running = dict(list(models.items())[shown])
    figures = sorted({name for model in running.values() for name in model.further})[:MAX_FIGURES]
    measures = sorted({name for model in running.values() for name in model.measures})
    return Versions(running, measures, figures, list(map(_comparison, found[shown])), page, pages)


def _comparison(row: Any) -> VersionComparison:
    old, new, paired, latest, cameras, sites, early, audited, worse, *sums = row
    difference = Figure(*(total / int(cameras) for total in sums)) if cameras else None
    return VersionComparison(old, new, paired, latest, int(cameras), sites, early, audited, worse, difference)


def version_routes(engine: Engine, render: Callable[..., Response]) -> APIRouter:
    router = APIRouter()

    @router.get("/versions")
    def page(asked: Annotated[VersionsQuery, Query()]) -> Response:
        now, chosen = time.time(), asked.model_copy(update={"state": None})
        with engine.connect() as connection:
            versions = list_versions(connection, chosen, summarise(connection, chosen, now)[1], asked.page, ON_OWN_PAGE)
        return render("all_versions.html", now=now, versions=versions, chosen=chosen.model_dump(exclude={"page"}))

    return router
