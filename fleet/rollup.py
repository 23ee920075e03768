"""Hourly sums. They add up `since_last`, which unlike a window counts each frame once."""

from collections.abc import Iterable
from typing import Any

from sqlalchemy import Connection, func

from sightcheck.fleet.arrivals import Fields, ReportedInterval
from sightcheck.fleet.bulk import Row, insert_rows
from sightcheck.fleet.schema import hours

HOUR = 3600
COUNTS = ("reports", "alarms", "shifted", "frames", "unreadable", "dropped", "idle", "miou_frames")
SUMS = (*COUNTS, "expected_right", "below", "above", "miou", "miou_low", "miou_high")


def share_of_hour(report: Fields, time: float) -> Row:
    sums, accuracy = report.since_last, report.accuracy
    if accuracy.estimate is None or accuracy.low is None or accuracy.high is None:
        # Frames that left the window before the report have no interval, so theirs is 0 to 1.
        below, above = sums.expected_right, sums.frames - sums.expected_right
    else:
        below = sums.frames * (accuracy.estimate - accuracy.low)
        above = sums.frames * (accuracy.high - accuracy.estimate)
    return {
        "device": report.device,
        "hour": int(time // HOUR) * HOUR,
        "model": report.model,
        "reports": 1,
        "alarms": int(accuracy.alarm),
        "shifted": int(report.shift.status == "shifted"),
        "frames": sums.frames,
        "expected_right": sums.expected_right,
        "below": below,
        "above": above,
        "unreadable": sums.unreadable,
        "dropped": sums.dropped,
        "idle": sums.idle,
        "cause": report.cause,
        **_miou_sums(report.miou, sums.frames),
    }


def _miou_sums(miou: ReportedInterval | None, frames: int) -> Row:
    """mIoU is no sum over frames, so each window's figure is weighted by the frames that are new in it."""
    if miou is None or miou.estimate is None or miou.low is None or miou.high is None:
        return {"miou_frames": 0, "miou": 0, "miou_low": 0, "miou_high": 0}
    weighted = {"miou": frames * miou.estimate, "miou_low": frames * miou.low, "miou_high": frames * miou.high}
    return {"miou_frames": frames, **weighted}


def taken_back(share: Row) -> Row:
    return share | {name: -share[name] for name in SUMS} | {"cause": None}


def add_to_hours(connection: Connection, shares: Iterable[Row]) -> None:
    totals: dict[tuple[str, int, str], Row] = {}
    for share in shares:
        total = totals.setdefault((share["device"], share["hour"], share["model"]), share)
        if total is not share:
            total.update({name: total[name] + share[name] for name in SUMS}, cause=share["cause"] or total["cause"])
    insert_rows(connection, hours, [totals[key] for key in sorted(totals)], _added)
    if reduced := {total["device"] for total in totals.values() if total["reports"] < 0}:
        connection.execute(hours.delete().where(hours.c.device.in_(reduced), hours.c.reports == 0))


def _added(new: Any) -> Row:
    return {name: hours.c[name] + new[name] for name in SUMS} | {"cause": func.coalesce(new.cause, hours.c.cause)}
