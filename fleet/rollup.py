"""Hourly sums. They add up `since_last`, which unlike a window counts each frame once."""

from collections.abc import Iterable, Iterator, Sequence
from operator import itemgetter
from typing import Any

from sqlalchemy import Connection, Table, func

from sightcheck.fleet.arrivals import Fields, ReportedInterval
from sightcheck.fleet.bulk import Row, insert_rows
from sightcheck.fleet.schema import RATIO, TROUBLE_COUNTS, hour_figures, hours
from sightcheck.runtime.messages.figures import ACCURACY

HOUR = 3600
SUMS = ("reports", "alarms", "shifted", "frames", "unreadable", "dropped", "idle", *RATIO, *TROUBLE_COUNTS.values())
LATEST = ("cause", "baseline", "floor")
"""Of these an hour keeps the last that arrives."""


def shares_of_hour(report: Fields, time: float) -> Iterator[Row]:
    """What a report adds to `hours`, and then to `hour_figures` for each further figure."""
    tally, key = report.since_last, {"device": report.device, "hour": int(time // HOUR) * HOUR, "model": report.model}
    # A kind that only a later release knows is an alarm.
    trouble = report.trouble and (report.trouble.kind if report.trouble.kind in TROUBLE_COUNTS else "accuracy")
    yield {
        **key,
        "reports": 1,
        "alarms": int(report.accuracy.alarm),
        "shifted": int(report.shift.status == "shifted"),
        **{column: int(kind == trouble) for kind, column in TROUBLE_COUNTS.items()},
        "frames": tally.frames,
        "unreadable": tally.unreadable,
        "dropped": tally.dropped,
        "idle": tally.idle,
        "minutes": 1 << int(time % HOUR // 60),
        "cause": report.cause,
        "baseline": report.accuracy.baseline,
        "floor": report.accuracy.floor,
        **_ratio(report.accuracy, *tally.sums[ACCURACY]),
    }
    for name, figure in report.figures.items():
        # A figure without sums, such as a mean over classes, is weighted by the frames that are new in its window.
        if sums := tally.sums.get(name) or (figure.known and (tally.frames * figure.known[0], tally.frames)):
            yield {**key, "figure": name, **_ratio(figure, *sums)}


def _ratio(window: ReportedInterval, numerator: float, denominator: float) -> Row:
    below, above = numerator, denominator - numerator  # 0 to 1, for frames that left the window before the report
    if known := window.known:
        estimate, low, high = known
        below, above = denominator * (estimate - low), denominator * (high - estimate)
    return {"numerator": numerator, "denominator": denominator, "below": below, "above": above}


def taken_back(share: Row) -> Row:
    return {name: -value if name in SUMS else None if name in LATEST else value for name, value in share.items()}


def add_to_hours(connection: Connection, shares: Sequence[Row]) -> None:
    _add(connection, hours, (share for share in shares if "figure" not in share))
    _add(connection, hour_figures, (share for share in shares if "figure" in share))
    if reduced := {share["device"] for share in shares if share.get("reports", 0) < 0}:
        connection.execute(hours.delete().where(hours.c.device.in_(reduced), hours.c.reports == 0))


def _add(connection: Connection, table: Table, shares: Iterable[Row]) -> None:
    key_of, sums = itemgetter(*table.primary_key.columns.keys()), [name for name in SUMS if name in table.c]
    totals: dict[tuple[Any, ...], Row] = {}
    for share in shares:
        if (total := totals.setdefault(key_of(share), share)) is not share:
            total |= {name: total[name] + share[name] for name in sums}
            if table is hours:
                total |= {name: share[name] for name in LATEST if share[name] is not None}
                total["minutes"] |= share["minutes"]

    def added(new: Any) -> Row:
        merged = {name: table.c[name] + new[name] for name in sums}
        if table is hours:
            merged |= {name: func.coalesce(new[name], hours.c[name]) for name in LATEST}
            merged["minutes"] = hours.c.minutes.bitwise_or(new.minutes)
        return merged

    insert_rows(connection, table, [totals[key] for key in sorted(totals)], added)
