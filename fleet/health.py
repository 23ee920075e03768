"""Each device's state, defined once for the pages, the API, the metrics and the alerts."""

from typing import Literal, get_args

from sqlalchemy import ColumnElement, Table, case, func, select

from sightcheck.fleet.dating import TOLERANCE_SECONDS
from sightcheck.fleet.schema import devices, watch
from sightcheck.runtime.net.mqtt import LONGEST_RETRY_SECONDS

State = Literal["alarm", "silent", "blind", "view", "collapsed", "shifted", "stale", "warming", "healthy"]
STATES: tuple[State, ...] = get_args(State)
"""The states, with the worst first."""
OUT_OF_DATE = ("silent", "stale", "retired")
"""In these states a device's last figures say nothing about the present."""
UNMEASURED = (*OUT_OF_DATE, "blind", "view")
"""In these states the pages give no figure: none is current, or the model does not see what it should."""
TROUBLES = ("alarm", "silent", "blind", "view", "collapsed")
STATE_OF_TROUBLE = {"camera": "blind", "view": "view", "accuracy": "alarm", "rate": "collapsed"}

# A report need not declare either.
REPORT_EVERY = func.coalesce(devices.c.report_every, 60)
MAX_SILENCE = func.coalesce(devices.c.max_silence, 300)
LIFETIME = 3 * REPORT_EVERY + 10
"""How long a report stands for the present."""
GAP_SECONDS = 15.0
"""A longer time without a check by a collector that hears the broker is an outage."""
RETURN_SECONDS = 300.0
"""After an outage, devices get this long to come back, or their allowed silence and a reconnection if that is less."""
RESTART_SECONDS = 180.0
"""For this long into an outage, devices stay as they were. A report at the default period stands as long anyway."""


def trouble_state(report: Table) -> ColumnElement[str]:
    """Null without trouble. A kind that only a later release knows is an alarm."""
    known = case(STATE_OF_TROUBLE, value=report.c.trouble, else_="alarm")
    return case((report.c.trouble.is_not(None), known))


def state_at(now: float) -> ColumnElement[str]:
    """One of `STATES`, or `retired` for a device that is off the fleet."""
    device = devices.c
    is_deaf = (watch.c.heard > 0) & (watch.c.heard < now - GAP_SECONDS)
    deaf_since = select(case((is_deaf, watch.c.heard), else_=watch.c.deaf_since)).scalar_subquery()
    hearing_for = select(case((is_deaf, 0), else_=now - watch.c.hearing_since)).scalar_subquery()
    has_time = (hearing_for < RETURN_SECONDS) & (hearing_for <= MAX_SILENCE + LONGEST_RETRY_SECONDS)
    is_awaited = has_time & (device.last_contact < now - hearing_for)
    # The time in which nobody listened is not held against a device. Its last report outlasts only a restart.
    silent_by = case((is_awaited, deaf_since), else_=now)
    stale_by = case((is_awaited & (deaf_since > now - RESTART_SECONDS), deaf_since), else_=now)
    return case(
        (device.retired, "retired"),
        (device.last_contact + MAX_SILENCE < silent_by, "silent"),
        (~device.current | (device.last_contact + LIFETIME < stale_by), "stale"),
        (device.last_contact + MAX_SILENCE < stale_by, "stale"),
        # A clock that is a little slow is believed, and must not make a device that reports often stale for good.
        (device.time + LIFETIME + TOLERANCE_SECONDS < stale_by, "stale"),
        (device.trouble.is_not(None), trouble_state(devices)),
        (device.status == "stable", "healthy"),
        (device.status == "warming", "warming"),
        else_="shifted",
    )
