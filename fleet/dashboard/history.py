"""A device's past as points to plot: its reports while they are few, otherwise its hourly sums."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from sqlalchemy import Connection, Double, case, func, select

from sightcheck.fleet.arrivals import FIELDS
from sightcheck.fleet.health import has_dead_camera, is_blind
from sightcheck.fleet.rollup import HOUR, SUMS
from sightcheck.fleet.schema import hours, reports

MAX_REPORTS = 3000


class Point(NamedTuple):
    """With only a time, it starts a gap."""

    time: float
    status: str = "gap"
    cause: str | None = None
    model: str | None = None
    estimate: float | None = None
    low: float | None = None
    high: float | None = None
    miou: float | None = None
    miou_low: float | None = None
    miou_high: float | None = None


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
    status = case(
        (has_dead_camera(reports), "blind"), (report.alarm, "alarm"), (is_blind(reports), "blind"), else_=report.status
    )
    query = (
        select(report.time, status, report.cause, report.model, report.estimate, report.low, report.high, report.body)
        .where(report.device == device, report.time.between(start, end))
        .order_by(report.time, report.id)
    )
    for *figures, body in connection.execute(query.limit(MAX_REPORTS + 1)):
        miou = FIELDS.validate_json(body).miou
        yield Point(*figures, *((miou.estimate, miou.low, miou.high) if miou else ()))


def _hours(connection: Connection, device: str, start: float, end: float) -> Iterator[Point]:
    hour = hours.c
    sums = [func.sum(hour[name]).cast(Double).label(name) for name in SUMS]
    # In the hour of a rollout, two models have a row each.
    names = func.max(hour.cause).label("cause"), func.max(hour.model).label("model")
    query = select(hour.hour, *sums, *names).where(
        hour.device == device, hour.hour.between(int(start) - HOUR, int(end))
    )
    return map(_hour_point, connection.execute(query.group_by(hour.hour).order_by(hour.hour)))


def _hour_point(row: Any) -> Point:
    status = "alarm" if row.alarms else "shifted" if row.shifted else "stable" if row.frames or row.idle else "blind"
    accuracy = _means(row.frames, row.expected_right, row.expected_right - row.below, row.expected_right + row.above)
    miou = _means(row.miou_frames, row.miou, row.miou_low, row.miou_high)
    return Point(row.hour, status, row.cause, row.model, *accuracy, *miou)


def _means(frames: float, *sums: float) -> list[float | None]:
    return [round(min(max(total / frames, 0), 1), 4) if frames else None for total in sums]


def _with_gaps(points: Iterable[Point], end: float, longest_step: float, usual_step: float) -> Iterator[Point]:
    previous = None
    for point in points:
        if previous and point.time - previous.time > longest_step:
            yield Point(previous.time + usual_step)
        yield (previous := point)
    if previous and end - previous.time > longest_step:
        yield Point(previous.time + usual_step)
