"""A device's past as points to plot: its reports while they are few, otherwise its hourly sums."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from pydantic_core import from_json
from sqlalchemy import Connection, Select, Table, func, select

from sightcheck.fleet.arrivals import read_figures
from sightcheck.fleet.health import STATE_OF_TROUBLE, UNMEASURED, trouble_state
from sightcheck.fleet.rollup import HOUR
from sightcheck.fleet.schema import TROUBLE_COUNTS, hour_figures, hours, reports
from sightcheck.runtime.messages.figures import ACCURACY

MAX_REPORTS = 3000
GAP = {"gap": 1.0}
"""The states of a point after which no report came in time."""


class Point(NamedTuple):
    time: float
    states: Mapping[str, float]
    """Each state that needs notice, with its share of the reports."""
    cause: str | None = None
    model: str | None = None
    baseline: float | None = None
    floor: float | None = None
    figures: Mapping[str, tuple[float, ...] | None] = {}
    """By name, the estimate, low and high of the accuracy and of each further figure."""


class Run(NamedTuple):
    """Reports with no gap between them, which one point stands for."""

    point: Point
    last: float


class History(NamedTuple):
    start: float
    hourly: bool
    points: list[Point]


def read_history(connection: Connection, device: str, start: float, end: float, lifetime: float) -> History:
    """A report is followed by a gap if no other comes within its `lifetime`."""
    its_hours = hours.c.device == device
    whole_hours = hours.c.hour.between(int(start) + 1, int(end) - HOUR)
    counted = connection.scalar(select(func.sum(hours.c.reports)).where(its_hours, whole_hours)) or 0
    runs = list(_reports(connection, device, start - lifetime, end)) if counted <= MAX_REPORTS else []
    # With fewer reports than were counted, old ones have been deleted.
    if hourly := not counted <= len(runs) <= MAX_REPORTS:
        lifetime = max(lifetime, 60)  # an hour knows its reports' times to the minute
        runs = sorted(_hours(connection, device, start, end, lifetime), key=lambda run: (run.point.time, run.last))
    points = list(map(_if_measured, _with_gaps(runs, end, lifetime)))
    if points and points[0].time > start:
        if connection.scalar(select(hours.c.hour).where(its_hours, hours.c.hour < int(start)).limit(1)):
            points.insert(0, Point(start, GAP))
        else:
            start = points[0].time  # the time before a device's first report is no gap
    return History(start, hourly, points)


def _if_measured(point: Point) -> Point:
    """As on the rest of the page, a model that does not see what it should has no figures."""
    unmeasured = sum(point.states.get(state, 0) for state in UNMEASURED)
    return point._replace(figures=dict.fromkeys(point.figures)) if unmeasured > 0.999 else point


def _reports(connection: Connection, device: str, start: float, end: float) -> Iterator[Run]:
    columns = reports.c["time", "status", "cause", "model", "estimate", "low", "high", "body"]
    query = (
        select(trouble_state(reports), *columns)
        .where(reports.c.device == device, reports.c.time.between(start, end))
        .order_by(reports.c.time, reports.c.id)
    )
    for trouble, time, status, cause, model, *accuracy, text in connection.execute(query.limit(MAX_REPORTS + 1)):
        body = from_json(text)
        states = {state: 1.0 for state in (trouble, status == "shifted" and status) if state}
        levels = body["accuracy"].get("baseline"), body["accuracy"].get("floor")
        figures = {name: figure.known for name, figure in read_figures(body).items()}
        yield Run(Point(time, states, cause, model, *levels, {ACCURACY: tuple(accuracy), **figures}), time)


def _hours(connection: Connection, device: str, start: float, end: float, lifetime: float) -> Iterator[Run]:
    def rows_of(table: Table) -> Select[Any]:
        return select(table).where(
            table.c.device == device, table.c.hour.between(int(start - lifetime) - HOUR, int(end))
        )

    further = defaultdict[tuple[int, str], dict[str, Any]](dict)
    for row in connection.execute(rows_of(hour_figures).order_by(hour_figures.c.figure)):
        further[row.hour, row.model][row.figure] = _interval(row)
    counts = {STATE_OF_TROUBLE[kind]: column for kind, column in TROUBLE_COUNTS.items()} | {"shifted": "shifted"}
    without_gap = re.compile(f"1(?:0{{0,{int(lifetime // 60) - 1}}}1)*")
    for row in connection.execute(rows_of(hours)):
        states = {
            state: round(count / row.reports, 4) for state, name in counts.items() if (count := getattr(row, name))
        }
        figures = {ACCURACY: _interval(row), **further[row.hour, row.model]}
        for minutes in without_gap.finditer(f"{row.minutes:b}"[::-1]):
            first, last = row.hour + 60 * minutes.start(), row.hour + 60 * (minutes.end() - 1)
            if first <= end and last + lifetime >= start:
                yield Run(Point(first, states, row.cause, row.model, row.baseline, row.floor, figures), min(last, end))


def _interval(sums: Any) -> tuple[float, ...] | None:
    if sums.denominator < 1e-6:  # a report that was dated again can leave a rounding error behind
        return None
    totals = sums.numerator, sums.numerator - sums.below, sums.numerator + sums.above
    return tuple(round(min(max(total / sums.denominator, 0), 1), 4) for total in totals)


def _with_gaps(runs: Sequence[Run], end: float, lifetime: float) -> Iterator[Point]:
    heard = 0.0
    for (point, last), following in zip(runs, [*(run.point.time for run in runs[1:]), end], strict=False):
        yield point
        heard = max(heard, last)
        if following - heard > lifetime:
            if heard > point.time:
                yield point._replace(time=heard)  # so that the line goes on as far as the reports did
            yield Point(heard + lifetime / 3, GAP)
