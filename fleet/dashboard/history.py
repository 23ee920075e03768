"""A device's past as points to plot: its reports while they are few, otherwise its hourly sums."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from pydantic_core import from_json
from sqlalchemy import Connection, Double, Select, Table, func, select

from sightcheck.fleet.arrivals import read_figures
from sightcheck.fleet.health import STATE_OF_TROUBLE, trouble_state
from sightcheck.fleet.rollup import HOUR, SUMS
from sightcheck.fleet.schema import TROUBLE_COUNTS, hour_figures, hours, reports
from sightcheck.runtime.messages.figures import ACCURACY

MAX_REPORTS = 3000


class Point(NamedTuple):
    """A point with only a time starts a gap."""

    time: float
    status: str = "gap"
    cause: str | None = None
    model: str | None = None
    figures: Mapping[str, tuple[float, ...] | None] = {}
    """By name, the estimate, low and high of the accuracy and of each further figure."""


class History(NamedTuple):
    start: float
    hourly: bool
    points: list[Point]


def read_history(connection: Connection, device: str, start: float, end: float, lifetime: float) -> History:
    """A report is followed by a gap if no other comes within its `lifetime`."""
    its_hours = hours.c.device == device
    whole_hours = hours.c.hour.between(int(start) + 1, int(end) - HOUR)
    counted = connection.scalar(select(func.sum(hours.c.reports)).where(its_hours, whole_hours)) or 0
    points = list(_reports(connection, device, start - lifetime, end)) if counted <= MAX_REPORTS else []
    # With fewer reports than were counted, old ones have been deleted.
    if hourly := not counted <= len(points) <= MAX_REPORTS:
        points = list(_with_gaps(_hours(connection, device, start, end), end, max(HOUR, lifetime), HOUR))
    else:
        points = list(_with_gaps(points, end, lifetime, lifetime / 3))
    if points and points[0].time > start:
        if connection.scalar(select(hours.c.hour).where(its_hours, hours.c.hour < int(start)).limit(1)):
            points.insert(0, Point(start))
        else:
            start = points[0].time  # the time before a device's first report is no gap
    return History(start, hourly, points)


def _reports(connection: Connection, device: str, start: float, end: float) -> Iterator[Point]:
    report = reports.c
    status = func.coalesce(trouble_state(reports), report.status)
    query = (
        select(report.time, status, report.cause, report.model, report.estimate, report.low, report.high, report.body)
        .where(report.device == device, report.time.between(start, end))
        .order_by(report.time, report.id)
    )
    for time, state, cause, model, *accuracy, body in connection.execute(query.limit(MAX_REPORTS + 1)):
        figures = {name: figure.known for name, figure in read_figures(from_json(body)).items()}
        yield Point(time, state, cause, model, {ACCURACY: tuple(accuracy), **figures})


def _hours(connection: Connection, device: str, start: float, end: float) -> Iterator[Point]:
    def summed(table: Table, *by: str) -> Select[Any]:
        """Over models, since in the hour of a rollout two have a row each."""
        sums = (func.sum(table.c[name]).cast(Double).label(name) for name in SUMS if name in table.c)
        within = table.c.device == device, table.c.hour.between(int(start) - HOUR, int(end))
        return select(*table.c[by], *sums).where(*within).group_by(*table.c[by]).order_by(*table.c[by])

    further = defaultdict[int, dict[str, Any]](dict)
    for row in connection.execute(summed(hour_figures, "hour", "figure")):
        further[row.hour][row.figure] = _interval(row)
    names = func.max(hours.c.cause).label("cause"), func.max(hours.c.model).label("model")
    for row in connection.execute(summed(hours, "hour").add_columns(*names)):
        counts = {STATE_OF_TROUBLE[kind]: getattr(row, column) for kind, column in TROUBLE_COUNTS.items()}
        commonest = max(counts, key=counts.__getitem__)
        status = commonest if counts[commonest] > 0 else "shifted" if row.shifted else "stable"
        yield Point(row.hour, status, row.cause, row.model, {ACCURACY: _interval(row), **further[row.hour]})


def _interval(sums: Any) -> tuple[float, ...] | None:
    if sums.denominator < 1e-6:  # a report that was dated again can leave a rounding error behind
        return None
    totals = sums.numerator, sums.numerator - sums.below, sums.numerator + sums.above
    return tuple(round(min(max(total / sums.denominator, 0), 1), 4) for total in totals)


def _with_gaps(points: Iterable[Point], end: float, longest_step: float, usual_step: float) -> Iterator[Point]:
    previous = None
    for point in points:
        if previous and point.time - previous.time > longest_step:
            yield Point(previous.time + usual_step)
        yield (previous := point)
    if previous and end - previous.time > longest_step:
        yield Point(previous.time + usual_step)
