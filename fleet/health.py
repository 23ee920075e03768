"""Each device's state, defined once for the pages, the API, the metrics and the alerts."""

from typing import Literal, get_args

from sqlalchemy import ColumnElement, Table, case, func

from sightcheck.fleet.dating import TOLERANCE_SECONDS
from sightcheck.fleet.schema import devices

State = Literal["alarm", "silent", "blind", "view", "collapsed", "shifted", "stale", "warming", "healthy"]
STATES: tuple[State, ...] = get_args(State)
"""The states, with the worst first."""
OUT_OF_DATE = ("silent", "stale")
"""In these states a device's last figures say nothing about the present."""
TROUBLES = ("alarm", "silent", "blind", "view", "collapsed")
STATE_OF_TROUBLE = {"camera": "blind", "view": "view", "accuracy": "alarm", "rate": "collapsed"}

# A report need not declare either.
REPORT_EVERY = func.coalesce(devices.c.report_every, 60)
MAX_SILENCE = func.coalesce(devices.c.max_silence, 300)
LIFETIME = 3 * REPORT_EVERY + 10
"""How long a report stands for the present."""


def trouble_state(report: Table) -> ColumnElement[str]:
    """Null without trouble. A kind that only a later release knows is an alarm."""
    known = case(STATE_OF_TROUBLE, value=report.c.trouble, else_="alarm")
    return case((report.c.trouble.is_not(None), known))


def state_at(now: float) -> ColumnElement[str]:
    device = devices.c
    return case(
        (device.last_contact + MAX_SILENCE < now, "silent"),
        (~device.current | (device.last_contact + LIFETIME < now), "stale"),
        # A clock that is a little slow is believed, and must not make a device that reports often stale for good.
        (device.time + LIFETIME + TOLERANCE_SECONDS < now, "stale"),
        (device.trouble.is_not(None), trouble_state(devices)),
        (device.status == "stable", "healthy"),
        (device.status == "warming", "warming"),
        else_="shifted",
    )
