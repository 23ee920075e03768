"""Each device's state, defined once for the pages, the API, the metrics and the alerts."""

from typing import Literal, get_args

from sqlalchemy import ColumnElement, Table, case, func

from sightcheck.fleet.dating import TOLERANCE_SECONDS
from sightcheck.fleet.schema import devices
from sightcheck.runtime.messages.protocol import CAMERA_FAULTS

State = Literal["alarm", "silent", "blind", "collapsed", "shifted", "stale", "warming", "healthy"]
STATES: tuple[State, ...] = get_args(State)
"""The states, with the worst first."""
OUT_OF_DATE = ("silent", "stale")
"""In these states a device's last figures say nothing about the present."""
TROUBLES = ("alarm", "silent", "blind", "collapsed")

# A report need not declare either.
REPORT_EVERY = func.coalesce(devices.c.report_every, 60)
MAX_SILENCE = func.coalesce(devices.c.max_silence, 300)
LIFETIME = 3 * REPORT_EVERY + 10
"""How long a report stands for the present."""


def is_blind(report: Table) -> ColumnElement[bool]:
    """Without an estimate, only a device that sees its scene to be empty is stable."""
    return report.c.estimate.is_(None) & (report.c.status != "stable")


def has_dead_camera(report: Table) -> ColumnElement[bool]:
    """A dead camera outranks an alarm, which is then the verdict on frames that are past."""
    return report.c.estimate.is_(None) & report.c.cause.in_(CAMERA_FAULTS)


def state_at(now: float) -> ColumnElement[str]:
    device = devices.c
    return case(
        (device.last_contact + MAX_SILENCE < now, "silent"),
        (~device.current | (device.last_contact + LIFETIME < now), "stale"),
        # A clock that is a little slow is believed, and must not make a device that reports often stale for good.
        (device.time + LIFETIME + TOLERANCE_SECONDS < now, "stale"),
        (has_dead_camera(devices), "blind"),
        (device.alarm, "alarm"),
        (is_blind(devices), "blind"),
        (device.collapsed.is_not(None), "collapsed"),
        (device.status == "stable", "healthy"),
        (device.status == "warming", "warming"),
        else_="shifted",
    )
